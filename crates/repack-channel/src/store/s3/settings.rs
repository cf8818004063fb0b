//! Which store `s3://` means, and who asks it, by the rules of AWS's own tools.

use std::collections::BTreeMap;
use std::path::PathBuf;

use repack_process::Runner;

use super::shared_file::{self, Section, Sections};
use crate::error::{Error, Result};

/// By rank.
const ENDPOINT_VARIABLES: [&str; 2] = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"];
const CREDENTIAL_VARIABLES: [&str; 5] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
];
const CREDENTIAL_KEYS: [&str; 5] = [
    "aws_access_key_id",
    "credential_process",
    "role_arn",
    "sso_session",
    "sso_start_url",
];

#[derive(Debug, Clone)]
pub(super) struct Settings {
    /// `None` is Amazon's.
    pub endpoint: Option<String>,
    pub region: String,
    pub profile: String,
    pub credential_process: Option<String>,
    pub runner: Runner,
    /// Whether the machine's metadata service may be asked for credentials.
    pub instance_credentials: bool,
    /// Whether nothing names any credentials, so that requests go unsigned.
    pub is_anonymous: bool,
}

/// Where settings come from.
#[derive(Default)]
struct Sources {
    environ: BTreeMap<String, String>,
    config: Sections,
    credentials: Sections,
}

impl Settings {
    pub fn load() -> Result<Self> {
        let mut sources = Sources::default();
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy().into_owned();
            let value = value.to_string_lossy().into_owned();
            sources.environ.insert(name, value);
        }
        sources.config = sources.read("AWS_CONFIG_FILE", "~/.aws/config")?;
        sources.credentials = sources.read("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")?;
        sources.settings()
    }
}

fn value<'a>(values: &'a BTreeMap<String, String>, key: &str) -> Option<&'a str> {
    let value = values.get(key)?;
    (!value.is_empty()).then_some(value)
}

impl Sources {
    fn variable(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| value(&self.environ, name))
    }

    fn read(&self, variable: &str, default: &str) -> Result<Sections> {
        let named = self.variable(&[variable]).unwrap_or(default);
        let path = match (named.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => PathBuf::from(named),
        };
        shared_file::read(&path)
    }

    fn settings(&self) -> Result<Settings> {
        let named = self.variable(&["AWS_PROFILE", "AWS_DEFAULT_PROFILE"]);
        let name = named.unwrap_or("default");
        let profile = self.profile(name);
        // The missing profile may be what names a private store.
        if profile.is_none() && name != "default" && self.variable(&ENDPOINT_VARIABLES).is_none() {
            return Err(Error::unusable(
                format!("there is no AWS profile called {name}"),
                "check AWS_PROFILE, AWS_CONFIG_FILE and ~/.aws/config",
            ));
        }
        let profile = profile.unwrap_or_default();
        let region = self.variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]);
        let region = region.or(value(&profile, "region")).unwrap_or("us-east-1");
        let instance_credentials = self.variable(&["REPACK_S3_INSTANCE_CREDENTIALS"]) == Some("1");
        let names_credentials = instance_credentials
            || self.variable(&CREDENTIAL_VARIABLES).is_some()
            || CREDENTIAL_KEYS.iter().any(|key| profile.contains_key(*key));
        Ok(Settings {
            endpoint: self.endpoint(&profile)?.map(str::to_owned),
            region: region.to_owned(),
            profile: name.to_owned(),
            credential_process: value(&profile, "credential_process").map(str::to_owned),
            runner: Runner::new(self.environ.clone()),
            instance_credentials,
            is_anonymous: !names_credentials,
        })
    }

    /// The credentials file wins, key by key.
    fn profile(&self, name: &str) -> Option<Section> {
        let sections = [
            self.config.get("default").filter(|_| name == "default"),
            self.config.get(&format!("profile {name}")),
            self.credentials.get(name),
        ];
        let mut profile = None;
        for section in sections.into_iter().flatten() {
            let merged: &mut Section = profile.get_or_insert_default();
            merged.extend(section.clone());
        }
        profile
    }

    fn endpoint<'a>(&'a self, profile: &'a Section) -> Result<Option<&'a str>> {
        let ignore = self.variable(&["AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"]);
        let ignore = ignore.or(value(profile, "ignore_configured_endpoint_urls"));
        if ignore.is_some_and(|ignore| ignore.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        if let Some(endpoint) = self.variable(&ENDPOINT_VARIABLES) {
            return Ok(Some(endpoint));
        }
        if let Some(name) = value(profile, "services") {
            let Some(services) = self.config.get(&format!("services {name}")) else {
                return Err(Error::unusable(
                    format!("the AWS profile names [services {name}], which does not exist"),
                    "add that section to ~/.aws/config",
                ));
            };
            if let Some(endpoint) = value(services, "s3.endpoint_url") {
                return Ok(Some(endpoint));
            }
        }
        // The nested form is a plugin's, which the instructions of several stores still use.
        Ok(value(profile, "s3.endpoint_url").or(value(profile, "endpoint_url")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONFIG: &str = "
[default]
region = north
endpoint_url = default
[profile plain]
[profile own]
endpoint_url = own
credential_process = vault get
[profile split]
endpoint_url = general
services = stores
[profile nested]
s3 =
  endpoint_url = nested
[profile ignoring]
endpoint_url = own
ignore_configured_endpoint_urls = true
[profile dangling]
services = absent
[services stores]
sts =
  endpoint_url = other
s3 =
  endpoint_url = service
";
    const CREDENTIALS: &str = "[keys]\naws_access_key_id = a\nendpoint_url = keys\nregion = south";

    /// Each of `variables` is `NAME=VALUE`, without the `AWS_`.
    fn settings(variables: &str) -> Result<Settings> {
        let mut sources = Sources {
            config: shared_file::parse(CONFIG).unwrap(),
            credentials: shared_file::parse(CREDENTIALS).unwrap(),
            ..Sources::default()
        };
        for variable in variables.split_whitespace() {
            let (name, value) = variable.split_once('=').unwrap();
            sources.environ.insert(format!("AWS_{name}"), value.into());
        }
        sources.settings()
    }

    #[test]
    fn the_most_specific_endpoint_wins() {
        let cases = [
            ("", Some("default")),
            ("ENDPOINT_URL= ENDPOINT_URL_S3= PROFILE=", Some("default")),
            ("ENDPOINT_URL=all ENDPOINT_URL_S3=s3", Some("s3")),
            ("ENDPOINT_URL=all PROFILE=split", Some("all")),
            ("ENDPOINT_URL=all PROFILE=absent", Some("all")),
            ("S3_ENDPOINT=a ENDPOINT=b", Some("default")),
            ("PROFILE=split", Some("service")),
            ("PROFILE=nested", Some("nested")),
            ("PROFILE=keys", Some("keys")),
            ("DEFAULT_PROFILE=own", Some("own")),
            ("PROFILE=plain", None),
            ("PROFILE=ignoring ENDPOINT_URL=all", None),
            ("IGNORE_CONFIGURED_ENDPOINT_URLS=true", None),
        ];
        for (variables, expected) in cases {
            let endpoint = settings(variables).unwrap().endpoint;
            assert_eq!(endpoint.as_deref(), expected, "{variables}");
        }
    }

    #[test]
    fn a_missing_section_never_means_amazon() {
        for (variables, expected) in [
            ("PROFILE=absent", "no AWS profile called absent"),
            ("PROFILE=dangling", "[services absent]"),
        ] {
            let message = settings(variables).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn variables_and_the_profile_give_the_region_and_the_identity() {
        let cases = [
            ("", "north", true),
            ("PROFILE=plain", "us-east-1", true),
            ("PROFILE=own DEFAULT_REGION=east", "east", false),
            ("PROFILE=keys", "south", false),
            ("REGION=west DEFAULT_REGION=east", "west", true),
            ("ACCESS_KEY_ID=a", "north", false),
        ];
        for (variables, region, is_anonymous) in cases {
            let settings = settings(variables).unwrap();
            assert_eq!(settings.region, region, "{variables}");
            assert_eq!(settings.is_anonymous, is_anonymous, "{variables}");
            assert!(!settings.instance_credentials);
        }
    }
}
