//! Finds the files that a path, folder or glob stands for.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use pilum_core::store::Location;
use pilum_core::{Error, Result};
use pilum_table::Folder;

/// The files of `sources`, to be adopted into the dataset at `dataset`.
pub(super) fn expand<'a>(sources: impl Iterator<Item = &'a str>, dataset: &Location) -> Result<Vec<Location>> {
    let own_data = Path::new(dataset.uri()).join(Folder::Data.name());
    let mut files = Vec::new();
    for source in sources {
        let location = Location::parse(source)?;
        let path = Path::new(location.uri());
        let mut finder = Finder { dataset: dataset.uri().as_ref(), entered: HashSet::new(), files: Vec::new() };
        // A path that exists is never a pattern, whatever characters it holds.
        for found in if path.exists() { vec![path.to_owned()] } else { matches(path)? } {
            finder.add(found).map_err(|cause| Error::storage(&location, cause))?;
        }
        if finder.files.is_empty() {
            return Err(Error::NotFound(format!("there are no files to adopt at {location}")));
        }
        // A pattern can match both a folder and what is in it.
        finder.files.sort_unstable();
        finder.files.dedup();
        for file in finder.files {
            if file.starts_with(&own_data) {
                let file = file.display();
                return Err(Error::invalid(format!(
                    "{file} is in the folder of the dataset's own files; put the dataset elsewhere"
                )));
            }
            files.push(Location::parse(
                file.to_str().ok_or_else(|| Error::invalid(format!("the path {file:?} is not UTF-8")))?,
            )?);
        }
    }
    Ok(files)
}

/// Writers mark what is not data, such as `_SUCCESS`, `_temporary` and `.crc` files, by the first character.
fn is_hidden(name: &OsStr) -> bool {
    matches!(name.as_encoded_bytes().first(), Some(b'.' | b'_'))
}

/// What `pattern` matches, without the hidden names that only a wildcard matched.
fn matches(pattern: &Path) -> Result<Vec<PathBuf>> {
    // The folders that exist are taken as they are spelled, so that a bracket in one is no pattern.
    let base = pattern.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(pattern);
    let rest = pattern.strip_prefix(base).unwrap_or(pattern);
    let text = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(rest);
    let bad = |cause| Error::invalid(format!("{} is no file, and no valid glob: {cause}", pattern.display()));
    let asked_for = |name: &OsStr| {
        rest.iter()
            .filter(|part| is_hidden(part))
            .any(|part| glob::Pattern::new(&part.to_string_lossy()).is_ok_and(|part| part.matches_path(name.as_ref())))
    };
    let mut found = Vec::new();
    for path in glob::glob(&text.to_string_lossy()).map_err(bad)? {
        let path = path.map_err(|cause| Error::storage(pattern.display(), cause))?;
        if path.iter().skip(base.iter().count()).all(|name| !is_hidden(name) || asked_for(name)) {
            found.push(path);
        }
    }
    Ok(found)
}

struct Finder<'a> {
    dataset: &'a Path,
    /// Symbolic links can lead in a circle.
    entered: HashSet<PathBuf>,
    files: Vec<PathBuf>,
}

impl Finder<'_> {
    fn add(&mut self, path: PathBuf) -> std::io::Result<()> {
        if !path.is_dir() {
            self.files.push(path);
        } else if self.entered.insert(path.canonicalize()?) {
            for entry in path.read_dir()? {
                let entry = entry?;
                if !is_hidden(&entry.file_name()) && entry.path() != self.dataset {
                    self.add(entry.path())?;
                }
            }
        }
        Ok(())
    }
}
