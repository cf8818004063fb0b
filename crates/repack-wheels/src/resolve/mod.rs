//! Choosing a wheel of every project that is needed. pip does that, run by the Python program in `driver`.

mod protocol;

use std::io;
use std::path::Path;

use repack_http::{IndexAccess, redact};
use repack_process::{Inherit, Process, Runner};

use crate::choice::{Choice, ChosenWheel, Place};
use crate::error::{Result, refused};
use crate::indexes::{IndexOptions, Indexes};
use crate::needs::{constrained_by, named_by};
use crate::requirements::Requirements;
use crate::tags::{WheelName, platform_tags};
use crate::target::Target;
use protocol::{Answer, Request};

const DRIVER: [(&str, &str); 8] = [
    ("__main__.py", include_str!("driver/__main__.py")),
    ("answers.py", include_str!("driver/answers.py")),
    ("connections.py", include_str!("driver/connections.py")),
    ("namesakes.py", include_str!("driver/namesakes.py")),
    ("pages.py", include_str!("driver/pages.py")),
    ("preparer.py", include_str!("driver/preparer.py")),
    ("refusal.py", include_str!("driver/refusal.py")),
    ("remote_file.py", include_str!("driver/remote_file.py")),
];

pub struct Resolver<'a> {
    /// One that has the pip which the driver is written for.
    pub python: &'a Path,
    pub runner: &'a Runner,
    pub options: &'a IndexOptions,
    /// An empty folder that only its owner can read.
    pub scratch: &'a Path,
    pub cache: &'a Path,
    pub offline: bool,
}

pub struct Resolved {
    /// Known even without a choice, so that its credentials can be kept out of the error.
    pub indexes: Indexes,
    pub choice: Result<Choice>,
    pub warnings: Vec<String>,
}

impl Resolver<'_> {
    pub async fn resolve(&self, requirements: &Requirements, target: Target) -> Result<Resolved> {
        let mut request = self.request(target)?;
        let files = requirements.files.iter();
        request
            .arguments
            .extend(files.map(|file| format!("--requirement={}", file.display())));
        request.arguments.push("--".into());
        request.arguments.extend_from_slice(&requirements.arguments);
        let answer = self.ask(&request).await?;
        Ok(Resolved {
            indexes: self.indexes_in(&answer),
            warnings: answer.warnings.iter().map(|text| redact(text)).collect(),
            choice: choice_in(answer, requirements, target),
        })
    }

    /// How pip would reach the wheels of a lock file.
    pub async fn indexes_for(&self, choice: &Choice) -> Result<Indexes> {
        let request = Request {
            locked_urls: choice.urls().map(ToString::to_string).collect(),
            ..self.request(choice.target)?
        };
        Ok(self.indexes_in(&self.ask(&request).await?))
    }

    fn request(&self, target: Target) -> Result<Request<'_>> {
        let options = self.options;
        let mut arguments = vec![
            "--no-input".into(),
            "--no-cache-dir".into(),
            "--disable-pip-version-check".into(),
            "--implementation=cp".into(),
            format!("--abi=cp3{}", target.python.minor),
            format!("--python-version={}", target.python_version()),
        ];
        arguments.extend(
            platform_tags(target)
                .iter()
                .map(|tag| format!("--platform={tag}")),
        );
        arguments.extend(
            options
                .index_url
                .iter()
                .map(|url| format!("--index-url={url}")),
        );
        arguments.extend(
            options
                .extra_index_urls
                .iter()
                .map(|url| format!("--extra-index-url={url}")),
        );
        arguments.extend(options.no_index.then(|| "--no-index".into()));
        for place in &options.find_links {
            // pip would go on without a folder that is mistyped.
            if !place.contains(':') {
                fs_err::metadata(place)?;
            }
            arguments.push(format!("--find-links={place}"));
        }
        Ok(Request {
            arguments,
            target: target.to_string(),
            markers: target.markers(),
            preferred_indexes: &options.preferred,
            insecure_hosts: &options.insecure_hosts,
            locked_urls: Vec::new(),
            cache: self.cache,
            offline: self.offline,
        })
    }

    /// By files and not by arguments, since URLs hold credentials.
    async fn ask(&self, request: &Request<'_>) -> Result<Answer> {
        for (name, text) in DRIVER {
            fs_err::write(self.scratch.join(name), text)?;
        }
        let [request_file, answer_file] =
            ["request.json", "answer.json"].map(|name| self.scratch.join(name));
        fs_err::write(
            &request_file,
            serde_json::to_vec(request).map_err(io::Error::from)?,
        )?;
        let driver = Process::new(self.python, Inherit::Credentials)
            .args(["-I", "-B"])
            .args([self.scratch, &request_file, &answer_file])
            .variable("TMPDIR", self.scratch);
        let ran = self.runner.capture(&driver).await?;
        if !ran.status.success() {
            let cause = format!("pip failed: {}{}", ran.stdout, ran.stderr);
            return Err(refused(redact(cause.trim()), "check pip's settings"));
        }
        Ok(serde_json::from_slice(&fs_err::read(answer_file)?).map_err(io::Error::from)?)
    }

    fn indexes_in(&self, answer: &Answer) -> Indexes {
        // pip leaves these to its HTTP library.
        let bundles =
            ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"].map(|name| self.runner.environ().get(name));
        let bundle = bundles.into_iter().flatten().find(|path| !path.is_empty());
        Indexes {
            urls: answer.urls.clone(),
            access: IndexAccess {
                certificates: answer.certificates.clone().or(bundle.map(Into::into)),
                identity: answer.identity.clone(),
                proxy: answer.proxy.clone(),
                trusted_hosts: answer.trusted_hosts.clone(),
            },
        }
    }
}

fn choice_in(answer: Answer, requirements: &Requirements, target: Target) -> Result<Choice> {
    if let Some((cause, remedy)) = answer.refusal {
        return Err(refused(redact(&cause), remedy));
    } else if answer.named.is_empty() {
        return Err(refused(
            format!("no requirement applies to {target}"),
            "name a project",
        ));
    }
    let wheels = answer.wheels.into_iter().map(|wheel| chosen(wheel, target));
    Ok(Choice {
        wheels: wheels.collect::<Result<_>>()?,
        asked: requirements.asked(),
        named: named_by(&answer.named, target),
        constraints: constrained_by(&answer.constraints, target),
        ..Choice::empty(target)
    })
}

fn chosen(wheel: protocol::Wheel, target: Target) -> Result<ChosenWheel> {
    let place = Place::from(wheel.url);
    let file_name = place.file_name();
    let fitting = WheelName::parse(&file_name).and_then(|name| Some((name.fit(target)?, name)));
    let Some((fit, name)) = fitting else {
        return Err(refused(
            format!("{file_name} is not for {target}"),
            "take another release",
        ));
    };
    Ok(ChosenWheel {
        file_name,
        name,
        fit,
        place,
        hashes: wheel.hashes,
        allowed_hashes: wheel.allowed_hashes,
    })
}
