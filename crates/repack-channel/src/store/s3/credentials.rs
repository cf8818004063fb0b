//! Finding the credentials that requests are signed with, and renewing them.

use std::sync::{Mutex, PoisonError};

use opendal::HttpTransporter;
use repack_process::{Inherit, Process, Runner};
use reqsign_aws_v4::{
    Credential, DefaultCredentialProvider, ECSCredentialProvider, IMDSv2CredentialProvider,
};
use reqsign_core::{Context, OsEnv, ProvideCredential};
use reqsign_file_read_tokio::TokioFileRead;
use serde::Deserialize;

use super::settings::Settings;
use crate::error::{Error, Result};

/// Replaces opendal's own search, which can run no program and hides why a source failed.
#[derive(Debug)]
pub(super) struct Credentials {
    settings: Settings,
    /// Found in advance, so that a failure is reported with its cause. The signer takes it.
    first: Mutex<Option<Credential>>,
}

/// What a `credential_process` prints.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Printed {
    version: u32,
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<String>,
}

impl Credentials {
    pub async fn find(settings: &Settings, transport: HttpTransporter) -> Result<Self> {
        let context = Context::new()
            .with_env(OsEnv)
            .with_file_read(TokioFileRead)
            .with_http_send(transport);
        let first = search(settings, &context).await?;
        Ok(Self {
            settings: settings.clone(),
            first: Mutex::new(Some(first)),
        })
    }

    fn take_first(&self) -> Option<Credential> {
        let mut first = self.first.lock().unwrap_or_else(PoisonError::into_inner);
        first.take()
    }
}

impl ProvideCredential for Credentials {
    type Credential = Credential;

    async fn provide_credential(
        &self,
        context: &Context,
    ) -> reqsign_core::Result<Option<Credential>> {
        if let Some(first) = self.take_first() {
            return Ok(Some(first));
        }
        match search(&self.settings, context).await {
            Ok(renewed) => Ok(Some(renewed)),
            Err(error) => Err(reqsign_core::Error::unexpected(error.to_string())),
        }
    }
}

async fn search(settings: &Settings, context: &Context) -> Result<Credential> {
    let configured = DefaultCredentialProvider::builder()
        .with_profile(&settings.profile)
        .no_process()
        .no_ecs()
        .no_imds()
        .build();
    if let Some(found) = ask(configured, context).await? {
        return Ok(found);
    }
    if let Some(command) = &settings.credential_process {
        return run_process(command, &settings.runner).await.map_err(|cause| {
            let profile = &settings.profile;
            Error::unusable(
                format!("the credential_process of the AWS profile {profile} {cause}"),
                "run it by hand; it must print JSON with Version 1, AccessKeyId and SecretAccessKey",
            )
        });
    }
    // This one makes no request unless a variable gives it an address.
    if let Some(found) = ask(ECSCredentialProvider::default(), context).await? {
        return Ok(found);
    }
    if settings.instance_credentials
        && let Some(found) = ask(IMDSv2CredentialProvider::default(), context).await?
    {
        return Ok(found);
    }
    Err(unusable("they are incomplete, or their source gave none"))
}

async fn ask(
    source: impl ProvideCredential<Credential = Credential>,
    context: &Context,
) -> Result<Option<Credential>> {
    let answer = source.provide_credential(context).await;
    answer.map_err(|error| unusable(&repack_http::describe(&error)))
}

fn unusable(cause: &str) -> Error {
    Error::unusable(
        format!("cannot get the AWS credentials: {cause}"),
        "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the profile in ~/.aws",
    )
}

/// The program keeps the terminal, where it may ask for a code. No failure quotes its arguments or its output.
async fn run_process(command: &str, runner: &Runner) -> Result<Credential, String> {
    let words = shlex::split(command).unwrap_or_default();
    let (program, args) = words.split_first().ok_or("has an unclosed quote")?;
    let process = Process::new(program, Inherit::Credentials).args(args);
    let output = runner
        .capture(&process)
        .await
        .map_err(|error| format!("failed: {error}"))?;
    if !output.status.success() {
        return Err(format!("failed with {}", output.status));
    }
    parse_printed(output.stdout.as_bytes()).ok_or("printed no credentials".into())
}

fn parse_printed(stdout: &[u8]) -> Option<Credential> {
    let printed: Printed = serde_json::from_slice(stdout).ok()?;
    let expires_in = printed.expiration.map(|time| time.parse());
    (printed.version == 1).then_some(Credential {
        access_key_id: printed.access_key_id,
        secret_access_key: printed.secret_access_key,
        session_token: printed.session_token,
        expires_in: expires_in.transpose().ok()?,
    })
}
