//! Reads a file into entries, and decides which of its keys are Springtide's.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use springtide_schedule::nearest;

use super::entry::{Entry, Layer, Owner, Syntax};
use super::format::{EXTENSIONS, Leaf};
use super::key::{MAX_DEPTH, is_index, join_key, split_key};
use super::list_sections;
use crate::names::normalize_name;

const MAX_BYTES: usize = 8 << 20;
const MAX_TREE_ENTRIES: usize = 10_000;

pub(super) type Document = Vec<Entry>;

/// What a file's name says about its top-level keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// `springtide.toml` or `springtide-prod.yml`.
    Dedicated,
    /// `application.yml` or `application-prod.properties`.
    SpringBoot,
    Unknown,
}

/// `extension` selects the format instead of the file's own.
pub(super) fn read_documents(
    path: &Path,
    extension: Option<&str>,
    is_imported: bool,
) -> Result<Vec<Document>, String> {
    let source = path.display().to_string();
    let extension = extension.map(OsStr::new).or(path.extension()).unwrap_or_default();
    let documents = parse_file(path, extension).map_err(|error| format!("{source}: {error}"))?;
    let stem = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let role = match stem.split('-').next() {
        Some("springtide") => Role::Dedicated,
        Some("application" | "bootstrap") => Role::SpringBoot,
        _ if is_imported => Role::SpringBoot,
        _ => Role::Unknown,
    };
    Ok(create_entries(&source, role, documents))
}

/// Reads each file under `root` as a value, whose key is its relative path.
pub(super) fn read_tree(root: &Path) -> Result<Vec<Document>, String> {
    let (mut leaves, mut size, mut entry_count) = (Vec::new(), 0, 0);
    let mut directories = vec![(root.to_owned(), Vec::new())];
    while let Some((directory, prefix)) = directories.pop() {
        let unlistable = |error| format!("{}: cannot list it: {error}", directory.display());
        for entry in fs::read_dir(&directory).map_err(unlistable)? {
            let entry = entry.map_err(unlistable)?;
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            // Kubernetes keeps the targets of its links in `..data`.
            if name.starts_with("..") {
                continue;
            }
            let key = [&prefix[..], &split_key(&name)].concat();
            let locate = |error: String| format!("{}: {error}", path.display());
            entry_count += 1;
            if key.len() > MAX_DEPTH {
                return Err(locate(format!("a key may have at most {MAX_DEPTH} levels")));
            } else if path.is_dir() {
                directories.push((path.clone(), key));
            } else if path.is_file() {
                let text =
                    String::from_utf8_lossy(&read_bytes(&path).map_err(locate)?).into_owned();
                size += text.len();
                leaves.push(Leaf { path: key, value: trim_line(text), syntax: Syntax::Plain });
            }
            if entry_count > MAX_TREE_ENTRIES || size > MAX_BYTES {
                return Err(format!(
                    "{}: a `configtree:` may have at most {MAX_TREE_ENTRIES} entries and {} MiB",
                    root.display(),
                    MAX_BYTES >> 20
                ));
            }
        }
    }
    Ok(create_entries(&root.display().to_string(), Role::SpringBoot, vec![leaves]))
}

/// As in Spring Boot, only a single line loses its line end.
fn trim_line(text: String) -> String {
    match text.lines().collect::<Vec<_>>()[..] {
        [line] => line.to_owned(),
        _ => text,
    }
}

/// Returns the existing `<stem>-<profile>.*` files beside `path`, in ascending precedence.
pub(super) fn find_profile_files(path: &Path, profile: &str) -> Vec<PathBuf> {
    let own_extension = path.extension().unwrap_or_default();
    let paths = EXTENSIONS.into_iter().map(|(extension, _)| {
        let mut name = path.file_stem().unwrap_or_default().to_owned();
        name.push(format!("-{profile}."));
        let is_same = own_extension.eq_ignore_ascii_case(extension);
        name.push(if is_same { own_extension } else { extension.as_ref() });
        path.with_file_name(name)
    });
    paths.filter(|path| path.exists()).collect()
}

fn parse_file(path: &Path, extension: &OsStr) -> Result<Vec<Vec<Leaf>>, String> {
    let (_, format) = EXTENSIONS
        .into_iter()
        .find(|(known, _)| extension.eq_ignore_ascii_case(known))
        .ok_or("the name of a configuration file ends in .toml, .yaml, .yml or .properties")?;
    format.parse_documents(&read_bytes(path)?)
}

fn read_bytes(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read the configuration file: {error}"))?;
    if bytes.len() > MAX_BYTES {
        return Err(format!("a configuration file may have at most {} MiB", MAX_BYTES >> 20));
    }
    Ok(bytes)
}

/// The entries' layer is provisional, since it depends on the active profiles.
pub(super) fn create_entries(source: &str, role: Role, documents: Vec<Vec<Leaf>>) -> Vec<Document> {
    let layout = Layout::new(role, &documents);
    let create_entry = |Leaf { mut path, value, syntax }| {
        let mut origin = format!("{source}: `{}`", join_key(&path));
        let owner = layout.find_owner(&path);
        if normalize_name(&path[0]) == "springtide" {
            path.remove(0);
        } else if owner != Owner::Application && role != Role::Dedicated {
            origin += " (read as Springtide's, since the file has no `springtide` section)";
        }
        Entry::new(path, value, Layer::File(0), origin, owner).with_syntax(syntax)
    };
    documents.into_iter().map(|leaves| leaves.into_iter().map(create_entry).collect()).collect()
}

struct Layout {
    role: Role,
    has_springtide_section: bool,
    has_only_sections: bool,
}

impl Layout {
    fn new(role: Role, documents: &[Vec<Leaf>]) -> Self {
        let list_roots = || documents.iter().flatten().map(|leaf| normalize_name(&leaf.path[0]));
        let has_spring_keys = list_roots().any(|root| root == "spring");
        Self {
            role: if role == Role::Unknown && has_spring_keys { Role::SpringBoot } else { role },
            has_springtide_section: list_roots().any(|root| root == "springtide"),
            has_only_sections: list_roots().all(|root| nearest(&root, list_sections()).is_some()),
        }
    }

    fn find_owner(&self, path: &[String]) -> Owner {
        let root = normalize_name(&path[0]);
        let resembles_section = nearest(&root, list_sections()).is_some();
        let is_misspelt_prefix =
            !self.has_springtide_section && nearest(&root, ["springtide"]).is_some();
        let is_table_in_list = path[..path.len() - 1].iter().any(|segment| is_index(segment));
        match self.role {
            _ if root == "springtide" || is_misspelt_prefix => Owner::Springtide,
            _ if root == "spring" => Owner::Application,
            Role::Dedicated if resembles_section => Owner::Springtide,
            _ if self.has_springtide_section || is_table_in_list => Owner::Application,
            Role::Dedicated if path.len() == 1 => Owner::Springtide,
            Role::Dedicated => Owner::Shared { is_strict: true },
            // Its `jobs.billing.timeout: 30` may be in seconds, and must not become 30 ms.
            Role::SpringBoot if !matches!(&*root, "executors" | "calendars") => Owner::Application,
            Role::SpringBoot => Owner::Shared { is_strict: false },
            Role::Unknown if !resembles_section => Owner::Application,
            Role::Unknown => Owner::Shared { is_strict: self.has_only_sections },
        }
    }
}
