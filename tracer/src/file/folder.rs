//! Makes room for a new trace without destroying any other.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::is_being_written;

pub const BINARY_NAME: &str = "trace_bin.bin";
pub const TEXT_NAME: &str = "trace_log.cc";

/// The empty files of a new trace. The binary is locked for as long as it is open.
pub struct Claimed {
    pub binary_path: PathBuf,
    pub binary: File,
    pub text: File,
}

/// Creates a trace's files in `folder`, with `prefix` before their names.
///
/// A finished trace that is in the way moves to `earlier-N/`. One that another process is still
/// writing stays, and the new one goes to `process-N/`.
pub fn claim(folder: &Path, prefix: &str) -> io::Result<Claimed> {
    fs::create_dir_all(folder)?;
    let turn = File::open(folder)?;
    turn.lock()?;
    let path_of = |name| folder.join(format!("{prefix}{name}"));
    let (mut binary_path, mut text_path) = (path_of(BINARY_NAME), path_of(TEXT_NAME));

    if File::open(&binary_path).is_ok_and(|file| is_being_written(&file)) {
        let own = numbered_folder(folder, &format!("{prefix}process"))?;
        (binary_path, text_path) = (own.join(BINARY_NAME), own.join(TEXT_NAME));
    }
    let files = [(&binary_path, BINARY_NAME), (&text_path, TEXT_NAME)];
    let in_the_way: Vec<_> = files
        .into_iter()
        .filter(|(path, _)| path.symlink_metadata().is_ok())
        .collect();
    if !in_the_way.is_empty() {
        let earlier = numbered_folder(folder, &format!("{prefix}earlier"))?;
        in_the_way
            .into_iter()
            .try_for_each(|(path, name)| fs::rename(path, earlier.join(name)))?;
    }

    let binary = File::create_new(&binary_path)?;
    binary.lock()?;
    Ok(Claimed {
        binary,
        text: File::create_new(text_path)?,
        binary_path,
    })
}

/// Creates `stem-N` in `folder`, with `N` above that of any such folder, so that the numbers keep their order.
pub fn numbered_folder(folder: &Path, stem: &str) -> io::Result<PathBuf> {
    let number = |entry: fs::DirEntry| {
        entry
            .file_name()
            .to_str()?
            .strip_prefix(stem)?
            .strip_prefix('-')?
            .parse::<u32>()
            .ok()
    };
    let last = fs::read_dir(folder)?
        .flatten()
        .filter_map(number)
        .max()
        .unwrap_or(0);
    let path = folder.join(format!("{stem}-{}", u64::from(last) + 1));
    fs::create_dir(&path)?;
    Ok(path)
}
