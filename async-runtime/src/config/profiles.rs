//! Selects the active profiles, and the documents that they activate.

use std::iter::Peekable;

use super::entry::{Entry, Layer, Owner};
use super::index::Index;
use super::key::{MAX_DEPTH, normalize_key};
use crate::report::Severity;

const MAX_PROFILES: usize = 256;

const ACTIVE: &str = "spring.profiles.active";
const INCLUDE: &str = "spring.profiles.include";
const DEFAULT: &str = "spring.profiles.default";
const SPRINGTIDE_ACTIVE: &str = "springtide.profiles.active";

/// The second is the spelling before Spring Boot 2.4.
const ON_PROFILE: [&str; 2] = ["spring.config.activate.on-profile", "spring.profiles"];
const ON_CLOUD_PLATFORM: &str = "spring.config.activate.on-cloud-platform";

pub(super) struct Profiles {
    /// In ascending precedence.
    pub(super) names: Vec<String>,
}

impl Profiles {
    /// A variable replaces `builder_profiles`, which replace the profiles in a file.
    pub(super) fn select(
        index: &Index,
        builder_profiles: Option<Vec<String>>,
    ) -> Result<Self, String> {
        let builder_entry = builder_profiles.map(|names| {
            let origin = "`activate_profiles`".to_owned();
            Entry::new(Vec::new(), names.join(","), Layer::Code, origin, Owner::Application)
        });
        let configured =
            [ACTIVE, SPRINGTIDE_ACTIVE].into_iter().filter_map(|key| index.find_entry(key));
        let active = match configured.max_by_key(|entry| entry.layer) {
            Some(entry) if entry.layer >= Layer::Environment => Some(entry),
            entry => builder_entry.as_ref().or(entry),
        };

        let mut profiles = Self { names: Vec::new() };
        let mut included: Vec<_> = index.entries.iter().filter(|it| has_key(it, INCLUDE)).collect();
        included.sort_by_key(|entry| entry.layer);
        for entry in included.into_iter().chain(active) {
            profiles.add_listed(entry, index)?;
        }
        if profiles.names.is_empty() {
            match index.find_entry(DEFAULT) {
                Some(entry) => profiles.add_listed(entry, index)?,
                None => profiles.add_profile("default".into(), index)?,
            }
        }
        Ok(profiles)
    }

    fn add_listed(&mut self, entry: &Entry, index: &Index) -> Result<(), String> {
        for name in index.resolve_list(entry)? {
            if name.starts_with('@') && name.ends_with('@') {
                Severity::Warning.write(&format_args!(
                    "{entry}: `{name}` is an unfiltered Maven token, and activates no profile; set `SPRING_PROFILES_ACTIVE`"
                ));
            } else if !name.chars().all(|c| c.is_alphanumeric() || "-_.+@".contains(c)) {
                return Err(format!(
                    "{entry}: `{name}` is not a profile name; use letters, digits and `-_.+@`, with commas between names"
                ));
            } else if self.names.len() == MAX_PROFILES {
                return Err(format!("{entry}: at most {MAX_PROFILES} profiles can be active"));
            } else {
                self.add_profile(name, index)?;
            }
        }
        Ok(())
    }

    /// Also adds the members of the group that has this name.
    fn add_profile(&mut self, name: String, index: &Index) -> Result<(), String> {
        if self.names.contains(&name) {
            return Ok(());
        }
        let group = index.find_entry(&format!("spring.profiles.group.{name}"));
        self.names.push(name);
        group.map_or(Ok(()), |members| self.add_listed(members, index))
    }

    pub(super) fn is_document_active(
        &self,
        document: &[Entry],
        index: &Index,
    ) -> Result<bool, String> {
        let mut is_active = true;
        for entry in document {
            if ON_PROFILE.iter().any(|key| has_key(entry, key)) {
                let expressions = index.resolve_list(entry)?;
                let mut has_match = expressions.is_empty();
                for expression in expressions {
                    has_match |= self.evaluate_expression(&expression).ok_or_else(|| {
                        format!(
                            "{entry}: `{expression}` is not a profile expression; combine names with `!`, `&`, `|` and at most {MAX_DEPTH} levels of parentheses, which are required to mix `&` and `|`"
                        )
                    })?;
                }
                is_active &= has_match;
            } else if has_key(entry, ON_CLOUD_PLATFORM) {
                is_active &= normalize_key(&entry.value) == detect_cloud_platform(index);
            }
        }
        Ok(is_active)
    }

    /// A document that depends on the profiles cannot activate further ones, as in Spring Boot.
    pub(super) fn check_conditional_document(
        &self,
        document: &[Entry],
        index: &Index,
    ) -> Result<(), String> {
        for entry in document.iter().filter(|it| has_key(it, ACTIVE) || has_key(it, INCLUDE)) {
            if let Some(name) =
                index.resolve_list(entry)?.iter().find(|it| !self.names.contains(it))
            {
                return Err(format!(
                    "{entry}: a profile-specific file or document cannot activate `{name}`; move the key to the main document, or use `spring.profiles.group`"
                ));
            }
        }
        Ok(())
    }

    /// Returns `None` if `expression` is malformed.
    fn evaluate_expression(&self, expression: &str) -> Option<bool> {
        let spaced =
            ["(", ")", "!", "&", "|"].iter().fold(expression.to_owned(), |text, symbol| {
                text.replace(symbol, &format!(" {symbol} "))
            });
        let mut tokens = spaced.split_whitespace().peekable();
        self.evaluate_operands(&mut tokens, 0).filter(|_| tokens.next().is_none())
    }

    /// Evaluates operands that are joined by one kind of operator.
    fn evaluate_operands<'a>(
        &self,
        tokens: &mut Peekable<impl Iterator<Item = &'a str>>,
        depth: usize,
    ) -> Option<bool> {
        let mut result = self.evaluate_operand(tokens, depth)?;
        let operator = tokens.peek().copied().filter(|&token| token == "&" || token == "|");
        while tokens.next_if(|&token| Some(token) == operator).is_some() {
            let operand = self.evaluate_operand(tokens, depth)?;
            result = if operator == Some("&") { result && operand } else { result || operand };
        }
        Some(result)
    }

    fn evaluate_operand<'a>(
        &self,
        tokens: &mut Peekable<impl Iterator<Item = &'a str>>,
        depth: usize,
    ) -> Option<bool> {
        match tokens.next().filter(|_| depth <= MAX_DEPTH)? {
            "!" => self.evaluate_operand(tokens, depth + 1).map(|operand| !operand),
            "(" => self.evaluate_operands(tokens, depth + 1).filter(|_| tokens.next() == Some(")")),
            ")" | "&" | "|" => None,
            name => Some(self.names.iter().any(|active| active == name)),
        }
    }
}

pub(super) fn is_conditional(document: &[Entry]) -> bool {
    let mut keys = ON_PROFILE.iter().chain([&ON_CLOUD_PLATFORM]);
    keys.any(|key| document.iter().any(|entry| !entry.value.is_empty() && has_key(entry, key)))
}

/// Returns the normalised name of one of Spring Boot's `CloudPlatform` values.
fn detect_cloud_platform(index: &Index) -> String {
    const VARIABLES: [(&str, &str); 5] = [
        ("VCAP_APPLICATION", "cloudfoundry"),
        ("DYNO", "heroku"),
        ("HC_LANDSCAPE", "sap"),
        ("NOMAD_ALLOC_ID", "nomad"),
        ("KUBERNETES_SERVICE_HOST", "kubernetes"),
    ];
    let detected = VARIABLES.iter().find(|(variable, _)| index.find_entry(variable).is_some());
    let configured = index.find_entry("spring.main.cloud-platform").map(|entry| &*entry.value);
    normalize_key(configured.or(detected.map(|&(_, platform)| platform)).unwrap_or("none"))
}

pub(super) fn has_key(entry: &Entry, key: &str) -> bool {
    entry.get_section().eq_ignore_ascii_case("spring")
        && normalize_key(&entry.path.concat()) == normalize_key(key)
}
