//! Reads the files, their profile-specific variants and their imports, in ascending precedence.

use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::entry::{Entry, Layer};
use super::file::{self, Document};
use super::import::{Directories, IMPORT_KEY, Resource, parse_location};
use super::index::Index;
use super::profiles::{Profiles, has_key, is_conditional};
use crate::report::Severity;

const MAX_LOCATIONS: usize = 64;

/// The documents that have been read, by resource and by whether that was imported. Both passes
/// share them, and with them the record of which entries were used.
type Cache = HashMap<(Resource, bool), Vec<Document>>;

struct Loader<'a> {
    /// From the code and the environment.
    entries: &'a [Entry],
    /// The profiles, and the index that selected them. Without them, only what applies under every
    /// profile is read.
    selection: Option<(&'a Profiles, &'a Index)>,
    cache: &'a mut Cache,
    documents: Vec<Document>,
    /// Canonical. Each is imported once, which also ends a cycle.
    imported_paths: HashSet<PathBuf>,
    location_count: usize,
}

/// Returns an index of `entries` and of the documents that are active.
pub(super) fn load_files(
    paths: &[PathBuf],
    entries: &[Entry],
    builder_profiles: Option<Vec<String>>,
) -> Result<Index, String> {
    let mut cache = Cache::new();
    let base = Loader::new(entries, None, &mut cache).load_all(paths)?;
    let profiles = Profiles::select(&base, builder_profiles)?;
    tracing::debug!(target: "springtide::config", "the active profiles are {:?}", profiles.names);
    Loader::new(entries, Some((&profiles, &base)), &mut cache).load_all(paths)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Builder,
    Import { depends_on_profile: bool },
}

impl<'a> Loader<'a> {
    fn new(
        entries: &'a [Entry],
        selection: Option<(&'a Profiles, &'a Index)>,
        cache: &'a mut Cache,
    ) -> Self {
        let (documents, imported_paths) = Default::default();
        Self { entries, selection, cache, documents, imported_paths, location_count: 0 }
    }

    fn load_all(mut self, paths: &[PathBuf]) -> Result<Index, String> {
        for path in paths {
            let resource = Resource::File(path.clone(), None);
            self.load_resource(&resource, get_directory(path), Origin::Builder)?;
        }
        let imports = self.entries.iter().filter(|entry| has_key(entry, IMPORT_KEY));
        if let Some(entry) = imports.max_by_key(|entry| entry.layer) {
            let directories = Directories { root: Path::new(""), current: Path::new("") };
            self.load_imports(entry, directories, false)?;
        }
        Ok(self.build_index())
    }

    fn build_index(&self) -> Index {
        let file_entries = self.documents.iter().enumerate().flat_map(|(index, document)| {
            document.iter().map(move |entry| entry.clone().with_layer(Layer::File(index)))
        });
        Index::new(self.entries.iter().cloned().chain(file_entries).collect())
    }

    fn load_resource(
        &mut self,
        resource: &Resource,
        root: &Path,
        origin: Origin,
    ) -> Result<(), String> {
        let (path, is_imported) = (resource.get_path(), origin != Origin::Builder);
        let directories = Directories { root, current: get_directory(path) };
        let documents = match (self.cache.entry((resource.clone(), is_imported)), resource) {
            (Occupied(cached), _) => cached.into_mut(),
            (Vacant(vacant), Resource::File(_, extension)) => {
                vacant.insert(file::read_documents(path, extension.as_deref(), is_imported)?)
            }
            (Vacant(vacant), Resource::Tree(_)) => vacant.insert(file::read_tree(path)?),
        };
        let documents = documents.clone();
        let depends_on_profile = origin == Origin::Import { depends_on_profile: true };
        self.add_documents(documents, directories, depends_on_profile)?;
        if let (Resource::File(_, None), Some((profiles, _))) = (resource, self.selection) {
            for path in profiles.names.iter().flat_map(|it| file::find_profile_files(path, it)) {
                let documents = file::read_documents(&path, None, is_imported)?;
                self.add_documents(documents, directories, true)?;
            }
        }
        Ok(())
    }

    fn add_documents(
        &mut self,
        documents: Vec<Document>,
        directories: Directories<'_>,
        depends_on_profile: bool,
    ) -> Result<(), String> {
        for document in documents {
            let depends_on_profile = depends_on_profile || is_conditional(&document);
            match self.selection {
                _ if !depends_on_profile => {}
                Some((profiles, base)) if profiles.is_document_active(&document, base)? => {
                    profiles.check_conditional_document(&document, base)?;
                }
                _ => continue,
            }
            let import = document.iter().find(|entry| has_key(entry, IMPORT_KEY)).cloned();
            self.documents.push(document);
            if let Some(entry) = import {
                self.load_imports(&entry, directories, depends_on_profile)?;
            }
        }
        Ok(())
    }

    fn load_imports(
        &mut self,
        entry: &Entry,
        directories: Directories<'_>,
        depends_on_profile: bool,
    ) -> Result<(), String> {
        let items = self.build_index().resolve_list(entry)?;
        self.location_count += items.len().max(1);
        if self.location_count > MAX_LOCATIONS {
            return Err(format!("{entry}: at most {MAX_LOCATIONS} locations can be imported"));
        }
        for item in items {
            let (location, is_optional) =
                item.strip_prefix("optional:").map_or((&*item, false), |rest| (rest, true));
            let Some(resources) = parse_location(location, directories) else {
                self.refuse_location(entry, location, is_optional)?;
                continue;
            };
            let mut existing = Vec::new();
            for resource in &resources {
                match resource.get_path().canonicalize() {
                    Ok(canonical_path) => existing.push((resource, canonical_path)),
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    Err(error) => {
                        return Err(format!("{entry}: cannot read `{location}`: {error}"));
                    }
                }
            }
            if existing.is_empty() && !is_optional {
                return Err(format!(
                    "{entry}: `{location}` does not exist (looked for {}); if that is allowed, write `optional:{location}`",
                    resources[resources.len() - 1].get_path().display()
                ));
            }
            for (resource, canonical_path) in existing {
                if self.imported_paths.insert(canonical_path) {
                    let origin = Origin::Import { depends_on_profile };
                    self.load_resource(resource, directories.root, origin)?;
                }
            }
        }
        Ok(())
    }

    /// The message has only the prefix, because a URL can contain a password.
    fn refuse_location(
        &self,
        entry: &Entry,
        location: &str,
        is_optional: bool,
    ) -> Result<(), String> {
        let kind = match location.split_once(':') {
            Some((prefix, _)) if !location.contains('*') => format!("`{prefix}:`"),
            _ => "a wildcard".into(),
        };
        let message = format!(
            "{entry}: Springtide cannot import {kind}; supply those values in a file, a `configtree:` or variables"
        );
        if !is_optional {
            return Err(format!(
                "{message}, and remove the location or prefix it with `optional:`"
            ));
        }
        // The second pass sees every location.
        if self.selection.is_some() {
            Severity::Warning.write(&message);
        }
        Ok(())
    }
}

fn get_directory(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
