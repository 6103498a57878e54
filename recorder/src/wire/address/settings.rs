//! What one source, or several together, say about a connection.

use std::collections::BTreeMap;

use simdb_models::diagnostic::Diagnostic;

use super::names::{Use, use_of};
use super::{Environment, Protocol};

const BOOLEANS: [(&str, bool); 2] = [("1 true on yes y", true), ("0 false off no n", false)];

/// The clients refuse an empty value for these. It may be a shell variable that was never set, and
/// must not pass for the weak default.
const NEVER_EMPTY: &str = "sslmode ssl tls sslverify sslaccept channelbinding gssencmode sslcertmode \
    sslnegotiation targetsessionattrs minprotocolversion";

pub struct Settings {
    pub protocol: Protocol,
    by_name: BTreeMap<&'static str, Setting>,
}

#[derive(Clone)]
pub struct Setting {
    pub value: String,
    /// What a message calls it, such as "PGSSLMODE" or "`sslmode` in the URL".
    pub origin: String,
}

impl Setting {
    pub fn error(&self, problem: &str) -> Diagnostic {
        Diagnostic::new(format!("{} {problem}", self.origin))
    }

    pub fn unsupported(&self) -> Diagnostic {
        self.error("asks for something that simdb cannot do").with_help(
            "if you can do without it, remove it; docs/connecting.md lists what is honoured",
        )
    }

    /// What the value means. Each meaning has its spellings between spaces.
    pub fn choose<T: Copy>(&self, meanings: &[(&str, T)]) -> Result<T, Diagnostic> {
        let value = self.value.to_lowercase().replace('_', "-");
        let found = meanings.iter().find(|(list, _)| list.split(' ').any(|word| word == value));
        found.map(|&(_, meaning)| meaning).ok_or_else(|| {
            let usual: Vec<_> =
                meanings.iter().flat_map(|(list, _)| list.split(' ').next()).collect();
            self.error("has a value that simdb does not know")
                .with_help(format!("choose from {}", usual.join(", ")))
        })
    }

    /// The port of a list that belongs to the host at `index`. One port serves all hosts.
    pub fn port(&self, index: usize) -> Result<Option<u16>, Diagnostic> {
        let ports: Vec<_> = self.value.split(',').map(str::trim).collect();
        let port = ports.get(if ports.len() == 1 { 0 } else { index });
        let port = port.ok_or_else(|| self.error("has fewer ports than there are hosts"))?;
        let number = || port.parse().map_err(|_| self.error("is not the number of a port"));
        (!port.is_empty()).then(number).transpose()
    }
}

impl Settings {
    pub fn new(protocol: Protocol) -> Settings {
        Settings { protocol, by_name: BTreeMap::new() }
    }

    pub fn of_variables(
        protocol: Protocol,
        variables: &[(&str, &str)],
        environment: &Environment,
    ) -> Result<Settings, Diagnostic> {
        let mut settings = Settings::new(protocol);
        for &(variable, name) in variables {
            if let Some(value) = environment.variables.get(variable) {
                settings.set(name, value, variable.to_owned())?;
            }
        }
        settings.by_name.retain(|_, setting| !setting.value.is_empty());
        Ok(settings)
    }

    /// Takes a setting by any of its spellings, in place of an earlier one. It gives false for a name
    /// that it does not know.
    pub fn set(&mut self, name: &str, value: &str, origin: String) -> Result<bool, Diagnostic> {
        let setting = Setting { value: value.to_owned(), origin };
        let switches_off = value.is_empty() || setting.choose(&BOOLEANS) == Ok(false);
        match use_of(name, self.protocol) {
            // Not to require TLS is not to refuse it.
            _ if name.eq_ignore_ascii_case("requiressl") && switches_off => {}
            Use::Honoured(name)
                if value.is_empty() && NEVER_EMPTY.split(' ').any(|it| it == name) =>
            {
                return Err(setting.error("is empty").with_help("give it a value, or remove it"));
            }
            Use::Honoured(name) | Use::Refused(name) => drop(self.by_name.insert(name, setting)),
            Use::Ignored => {}
            Use::Unknown => return Ok(false),
        }
        Ok(true)
    }

    /// Call it once all sources are in, since an empty value in one cancels what a weaker one asks.
    pub fn refuse_unsupported(&self) -> Result<(), Diagnostic> {
        let mut refused = self
            .by_name
            .keys()
            .filter(|name| matches!(use_of(name, self.protocol), Use::Refused(_)));
        refused.try_for_each(|name| {
            self.allow_only(name, if *name == "sslfipsmode" { "off" } else { "" })
        })
    }

    pub fn put(&mut self, name: &'static str, setting: Setting) {
        self.by_name.insert(name, setting);
    }

    pub fn take(&mut self, name: &str) -> Option<Setting> {
        self.by_name.remove(name).filter(|setting| !setting.value.is_empty())
    }

    /// Adds those settings of a weaker source that are still open.
    pub fn fall_back_on(&mut self, weaker: Settings) {
        for (name, setting) in weaker.by_name {
            self.by_name.entry(name).or_insert(setting);
        }
    }

    /// An empty value asks for the default.
    pub fn get(&self, name: &str) -> Option<&Setting> {
        self.by_name.get(name).filter(|setting| !setting.value.is_empty())
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.get(name).map(|setting| setting.value.as_str())
    }

    pub fn choose<T: Copy>(
        &self,
        name: &str,
        meanings: &[(&str, T)],
    ) -> Result<Option<T>, Diagnostic> {
        self.get(name).map(|setting| setting.choose(meanings)).transpose()
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>, Diagnostic> {
        self.choose(name, &BOOLEANS)
    }

    /// Refuses a setting unless it has one of these values.
    pub fn allow_only(&self, name: &str, values: &str) -> Result<(), Diagnostic> {
        match self.get(name) {
            Some(setting) if setting.choose(&[(values, ())]).is_err() => Err(setting.unsupported()),
            _ => Ok(()),
        }
    }

    pub fn port(&self, index: usize) -> Result<Option<u16>, Diagnostic> {
        self.get("port").map_or(Ok(None), |ports| ports.port(index))
    }
}
