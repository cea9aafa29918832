//! The sources of a runtime's configuration.

use std::path::{Path, PathBuf};

use super::environment;
use super::index::Index;
use super::loader::load_files;

const DEFAULT_FILE: &str = "springtide.toml";

#[derive(Clone, Default)]
pub(crate) struct Sources {
    pub(crate) properties: Vec<(String, String)>,
    /// In ascending precedence.
    pub(crate) files: Vec<PathBuf>,
    pub(crate) profiles: Option<Vec<String>>,
    /// Replaces the process's environment.
    pub(crate) environment: Option<Vec<(String, String)>>,
}

impl Sources {
    /// Adds invalid variables to `errors`. Fails if a file or a profile is invalid, because any
    /// further errors would be misleading.
    pub(super) fn load_index(mut self, errors: &mut Vec<String>) -> Result<Index, String> {
        let properties = self.properties.into_iter();
        let mut entries: Vec<_> =
            properties.map(|(key, value)| environment::parse_property(&key, value)).collect();
        for (name, value) in self.environment.unwrap_or_else(environment::read_process_environment)
        {
            match environment::parse_variable(&name, value) {
                Ok(parsed) => entries.extend(parsed),
                Err(error) => errors.push(error),
            }
        }
        if self.files.is_empty() && Path::new(DEFAULT_FILE).exists() {
            self.files.push(DEFAULT_FILE.into());
        }
        load_files(&self.files, &entries, self.profiles)
    }
}
