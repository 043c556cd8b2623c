//! Writes files into a folder only when all of them are whole.

use std::ffi::OsString;
use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::{Error, Result};

/// Files on their way into a folder. Dropping it leaves the folder as it was.
#[derive(Debug)]
pub struct Staging {
    files: TempDir,
    // Dropped after the files, when it may be empty.
    target: Target,
}

#[derive(Debug)]
struct Target {
    path: PathBuf,
    is_provisional: bool,
}

impl Staging {
    /// Prepares to write to `folder`, which need not exist.
    pub fn new(folder: &Path) -> Result<Self> {
        let target = Target {
            path: folder.to_owned(),
            is_provisional: !folder.exists(),
        };
        let files = fs::create_dir_all(folder)
            .and_then(|()| TempDir::with_prefix_in(".vxtrace-", folder))
            .map_err(Error::io(folder))?;
        Ok(Self { files, target })
    }

    /// The folder that holds the files for now.
    pub fn path(&self) -> &Path {
        self.files.path()
    }

    /// The folder that they go to.
    pub fn target(&self) -> &Path {
        &self.target.path
    }

    /// Adds a file.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        fs::write(self.path().join(name), content).map_err(Error::io(&self.target().join(name)))
    }

    /// Moves the files in, over any of the same names.
    pub fn replace(mut self) -> Result<()> {
        self.target.is_provisional = false;
        let move_in = |name| fs::rename(self.path().join(&name), self.target().join(&name));
        (self.names())
            .and_then(|names| names.into_iter().try_for_each(move_in))
            .map_err(Error::io(self.target()))
    }

    /// Moves the files in. Those in the way, which someone may have edited, move to a new folder
    /// `earlier-N`, which is returned.
    pub fn commit(self) -> Result<Option<PathBuf>> {
        let earlier = (self.names())
            .and_then(|names| set_aside(self.target(), names))
            .map_err(Error::io(self.target()))?;
        self.replace().map(|()| earlier)
    }

    fn names(&self) -> io::Result<Vec<OsString>> {
        fs::read_dir(self.path())?
            .map(|entry| Ok(entry?.file_name()))
            .collect()
    }
}

/// Moves those of `names` that `folder` has to a new `earlier-N` in it, and returns that if any did.
pub(crate) fn set_aside(folder: &Path, mut names: Vec<OsString>) -> io::Result<Option<PathBuf>> {
    names.retain(|name| folder.join(name).symlink_metadata().is_ok());
    if names.is_empty() {
        return Ok(None);
    }
    let earlier = vxtrace_tracer::numbered_folder(folder, "earlier")?;
    for name in names {
        fs::rename(folder.join(&name), earlier.join(name))?;
    }
    Ok(Some(earlier))
}

/// Lets `write` fill a file, which takes the place of the one at `path` only when it is whole.
pub fn write_whole(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let Some((folder, name)) = path.parent().zip(path.file_name()) else {
        return Err(Error::io(path)(io::ErrorKind::IsADirectory.into()));
    };
    let staging = Staging::new(&Path::new(".").join(folder))?;
    let file = fs::File::create(staging.path().join(name)).map_err(Error::io(path))?;
    let mut out = BufWriter::new(file);
    write(&mut out)?;
    out.flush().map_err(Error::io(path))?;
    staging.replace()
}

impl Drop for Target {
    fn drop(&mut self) {
        if self.is_provisional {
            // This fails, rightly, if something else has been put there.
            _ = fs::remove_dir(&self.path);
        }
    }
}
