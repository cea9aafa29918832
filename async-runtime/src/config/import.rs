//! Parses the locations in `spring.config.import`.

use std::path::{Path, PathBuf};

use super::format::EXTENSIONS;

pub(super) const IMPORT_KEY: &str = "spring.config.import";

/// What a location refers to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Resource {
    /// With the extension that selects its format, if that is not its own.
    File(PathBuf, Option<String>),
    /// A directory with one file for each key, as Kubernetes mounts a secret.
    Tree(PathBuf),
}

impl Resource {
    pub(super) fn get_path(&self) -> &Path {
        let (Self::File(path, _) | Self::Tree(path)) = self;
        path
    }
}

/// The directories against which a location is resolved. After `file:` or `configtree:` it is the
/// working directory instead.
#[derive(Clone, Copy)]
pub(super) struct Directories<'a> {
    /// That of the file that was passed to the builder, for `classpath:`.
    pub(super) root: &'a Path,
    /// That of the importing file, for a location without a prefix.
    pub(super) current: &'a Path,
}

/// Returns the resources that `location` may refer to, in ascending precedence, or `None` if it is
/// not a local file or directory.
pub(super) fn parse_location(
    location: &str,
    directories: Directories<'_>,
) -> Option<Vec<Resource>> {
    let (location, extension) = match location.strip_suffix(']').and_then(|it| it.rsplit_once("[."))
    {
        Some((location, extension)) => (location, Some(extension.to_owned())),
        None => (location, None),
    };
    let path = match location.split_once(':') {
        _ if location.contains('*') => return None,
        Some(("configtree", path)) => return Some(vec![Resource::Tree(path.into())]),
        Some(("classpath", path)) => directories.root.join(path.trim_start_matches('/')),
        Some(("file", path)) => path.strip_prefix("//").unwrap_or(path).into(),
        // A single letter is a drive.
        Some((prefix, _)) if prefix.len() > 1 => return None,
        _ => directories.current.join(location),
    };
    if !location.ends_with('/') {
        return Some(vec![Resource::File(path, extension)]);
    }
    let paths = EXTENSIONS.map(|(extension, _)| path.join("application").with_extension(extension));
    Some(paths.map(|path| Resource::File(path, None)).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resolves_each_prefix_against_its_directory() {
        let directories = Directories { root: "root".as_ref(), current: "root/sub".as_ref() };
        let file = |path: &str| Some(Resource::File(path.into(), None));
        for (location, expected) in [
            ("a.yml", file("root/sub/a.yml")),
            ("/etc/a.yml", file("/etc/a.yml")),
            ("classpath:/a.yml", file("root/a.yml")),
            ("file:a.yml", file("a.yml")),
            ("file:///etc/a.yml", file("/etc/a.yml")),
            ("file:config/", file("config/application.properties")),
            (
                "file:.env[.properties]",
                Some(Resource::File(".env".into(), Some("properties".into()))),
            ),
            ("configtree:/run/secrets/", Some(Resource::Tree("/run/secrets".into()))),
            ("configserver:", None),
            ("file:config/*/", None),
        ] {
            let resources = parse_location(location, directories);
            assert_eq!(resources.and_then(|mut it| it.pop()), expected, "{location}");
        }
    }
}
