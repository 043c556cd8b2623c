//! Writes calls, given as data, to both files of a trace.

use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::appender::Appender;
use super::blobs::BlobTable;
use super::folder::{Claimed, claim};
use super::frame::{
    self, CallRecord, HEADER_SIZE, Kind, SiteRecord, content_hash, extend_text_hash,
};
use crate::call::{Call, Event, Note, Outcome, Variable};
use crate::cpp::{self, Log};
use crate::schema::Method;
use crate::value::{Data, Value, VariableId};
use crate::{Error, Source, codec};

/// A trace that is being written. Whatever a method has written survives the death of the process.
///
/// A trace is whole only after [`Writer::finish`]; dropping the writer leaves it marked as cut off.
pub struct Writer {
    path: PathBuf,
    // Dropped before the binary, whose lock tells readers that both files may still change.
    text: Appender,
    binary: Appender,
    blobs: BlobTable,
    log: Log,
    text_hash: u64,
    calls: u64,
    sites: FxHashMap<(usize, Option<Source>), u32>,
    /// How many variables there are in all, and of each stem.
    variables: (u64, FxHashMap<String, u64>),
    /// The buffers that calls have returned, by their content hash.
    returned: FxHashMap<u128, VariableId>,
    payload: Vec<u8>,
}

/// A call that has begun and whose outcome is not written yet.
#[derive(Debug)]
pub struct Pending {
    number: u64,
    result: Option<VariableId>,
}

impl Writer {
    /// Starts a trace in `folder`. A finished trace that is there moves to `earlier-N/`. If another
    /// process is writing there, the new trace goes to `process-N/`.
    pub fn create(folder: impl AsRef<Path>) -> Result<Self, Error> {
        Self::create_with_prefix(folder.as_ref(), "")
    }

    pub(crate) fn create_with_prefix(folder: &Path, prefix: &str) -> Result<Self, Error> {
        let create = || {
            let Claimed {
                binary_path,
                binary,
                text,
            } = claim(folder, prefix)?;
            let mut binary = Appender::new(binary, 0)?;
            binary.append([], [], &[&frame::file_header()])?;
            Ok(Self {
                path: binary_path,
                text: Appender::new(text, b' ')?,
                binary,
                blobs: BlobTable::default(),
                log: Log::default(),
                text_hash: 0,
                calls: 0,
                sites: FxHashMap::default(),
                variables: Default::default(),
                returned: FxHashMap::default(),
                payload: Vec::new(),
            })
        };
        create().map_err(Error::io(folder))
    }

    /// The path of its `trace_bin.bin`.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Gives `call` a variable with the next free name, if its method returns something that
    /// needs one. Calls that come from another trace have theirs already.
    pub fn name_result(&mut self, call: &mut Call) {
        call.result = call.method.variable_stem(&call.arguments).map(|stem| {
            let (total, counts) = &mut self.variables;
            let count = counts.entry(stem.to_owned()).or_default();
            let variable = Variable {
                id: VariableId(*total),
                name: format!("{stem}_{count}"),
            };
            (*total, *count) = (*total + 1, *count + 1);
            variable
        });
    }

    /// Writes an event whole.
    pub fn write(&mut self, event: Event) -> Result<(), Error> {
        match event {
            Event::Call(call, None) => self.begin(call).map(drop),
            Event::Call(call, Some(outcome)) => self
                .begin(call)
                .and_then(|pending| self.end(pending, outcome)),
            Event::Release(variable) => {
                self.log.forget(variable);
                self.record(Kind::Release, None, &variable)
            }
        }
    }

    /// Writes a call that is about to run.
    pub fn begin(&mut self, mut call: Call) -> Result<Pending, Error> {
        call.arguments
            .iter_mut()
            .try_for_each(|argument| self.store_within(argument))?;
        let site = self.site(call.method, call.source.take())?;
        self.begin_stored(site, &mut call)
    }

    /// Writes how a call ended.
    pub fn end(&mut self, pending: Pending, mut outcome: Outcome) -> Result<(), Error> {
        outcome
            .outputs
            .iter_mut()
            .try_for_each(|output| self.store_data(output))?;
        self.end_stored(pending, outcome)
    }

    /// Writes a fact about the whole trace.
    pub fn note(&mut self, topic: &str, value: Value) -> Result<(), Error> {
        self.record(
            Kind::Note,
            None,
            &Note {
                topic: topic.to_owned(),
                value,
            },
        )
    }

    /// Marks the trace as whole, and closes it.
    pub fn finish(mut self) -> Result<(), Error> {
        self.record(Kind::End, None, &())?;
        self.trim().map_err(Error::io(&self.path))
    }

    /// The number under which calls refer to a method and a source line.
    pub(crate) fn site(
        &mut self,
        method: &'static Method,
        source: Option<Source>,
    ) -> Result<u32, Error> {
        let key = (std::ptr::from_ref(method).addr(), source);
        if let Some(&site) = self.sites.get(&key) {
            return Ok(site);
        }
        let source = key.1.as_ref().map(|source| (&*source.file, source.line));
        self.record(
            Kind::Site,
            None,
            &SiteRecord {
                class: method.class.cpp.name,
                method: method.name,
                source,
            },
        )?;
        let site = self.sites.len() as u32;
        self.sites.insert(key, site);
        Ok(site)
    }

    /// [`Writer::begin`] for a call whose data is in the file.
    pub(crate) fn begin_stored(&mut self, site: u32, call: &mut Call) -> Result<Pending, Error> {
        call.long_arrays.clear();
        for array in cpp::long_arrays(call) {
            let offset = self.store_blob(&array)?;
            call.long_arrays.push(offset);
        }
        let hash = extend_text_hash(self.text_hash, self.log.spell(call).as_bytes());
        let record = CallRecord {
            site,
            thread: call.thread,
            receiver: call.receiver,
            result: std::borrow::Cow::Borrowed(&call.result),
            arguments: call.arguments[..].into(),
            long_arrays: call.long_arrays[..].into(),
        };
        self.record(Kind::Call, Some([hash, call.time]), &record)?;
        // The line is a comment until it is whole, so the text compiles wherever the process dies.
        let (head, rest) = self
            .log
            .line()
            .as_bytes()
            .split_first_chunk()
            .expect("a statement is longer than `//`");
        self.text
            .append(*b"//", *head, &[rest, b"\n"])
            .map_err(Error::io(&self.path))?;
        self.text_hash = hash;
        self.calls += 1;
        Ok(Pending {
            number: self.calls - 1,
            result: call.result.as_ref().map(|variable| variable.id),
        })
    }

    /// [`Writer::end`] for an outcome whose outputs are in the file.
    pub(crate) fn end_stored(
        &mut self,
        pending: Pending,
        mut outcome: Outcome,
    ) -> Result<(), Error> {
        if let Ok(result) = &mut outcome.result {
            if let (Value::Data(data), Some(variable)) = (&*result, pending.result) {
                self.returned
                    .extend(data.bytes().map(|bytes| (content_hash(bytes), variable)));
            }
            self.store_within(result)?;
        }
        let record = (outcome.result, outcome.outputs, outcome.details);
        self.record(Kind::Return, Some([pending.number, outcome.time]), &record)
    }

    /// Moves the data inside `value` to the file. A field that holds what an earlier call returned
    /// becomes a reference to that, so that a replay uses what its own call returns.
    pub(crate) fn store_within(&mut self, value: &mut Value) -> Result<(), Error> {
        let is_record = matches!(value, Value::Record(_));
        value.visit_leaves(&mut |leaf| {
            let Value::Data(data) = leaf else {
                return Ok(());
            };
            let hash = data
                .bytes()
                .filter(|_| is_record)
                .map(|bytes| content_hash(bytes));
            match hash.and_then(|hash| self.returned.get(&hash)) {
                Some(&variable) => *leaf = Value::Object(variable.into()),
                None => self.store_data(data)?,
            }
            Ok(())
        })
    }

    /// Puts `bytes` in the file, unless it has them.
    pub(crate) fn store(&mut self, bytes: &[u8]) -> Result<Data, Error> {
        Ok(Data::Stored {
            offset: self.store_blob(bytes)?,
            len: bytes.len() as u64,
            bytes: Bytes::new(),
        })
    }

    fn store_data(&mut self, data: &mut Data) -> Result<(), Error> {
        if let Some(bytes) = data.bytes() {
            *data = self.store(bytes)?;
        }
        Ok(())
    }

    fn store_blob(&mut self, bytes: &[u8]) -> Result<u64, Error> {
        let hash = content_hash(bytes);
        if let Some(offset) = self.blobs.find(hash) {
            return Ok(offset);
        }
        let offset = self.binary.position() + HEADER_SIZE as u64;
        append_frame(&mut self.binary, Kind::Blob, bytes, hash).map_err(Error::io(&self.path))?;
        self.blobs.insert(hash, offset);
        Ok(offset)
    }

    fn record(
        &mut self,
        kind: Kind,
        prefix: Option<[u64; 2]>,
        record: &impl Serialize,
    ) -> Result<(), Error> {
        self.payload.clear();
        for word in prefix.iter().flatten() {
            self.payload.extend_from_slice(&word.to_le_bytes());
        }
        codec::encode(record, &mut self.payload);
        append_frame(
            &mut self.binary,
            kind,
            &self.payload,
            content_hash(&self.payload),
        )
        .map_err(Error::io(&self.path))
    }

    fn trim(&mut self) -> io::Result<()> {
        self.text.trim().and(self.binary.trim())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // A tail of filler is harmless.
        _ = self.trim();
    }
}

fn append_frame(binary: &mut Appender, kind: Kind, payload: &[u8], hash: u128) -> io::Result<()> {
    let len = u32::try_from(payload.len())
        .map_err(|_| io::Error::other("a buffer of 4 GiB or more cannot be recorded"))?;
    binary.append(
        [0],
        [kind as u8],
        &[
            &len.to_le_bytes(),
            &kind.checksum(hash).to_le_bytes(),
            payload,
        ],
    )
}
