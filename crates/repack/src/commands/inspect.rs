//! `repack inspect`.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use repack_audit::{Binary, Contents, Format, Severity};
use repack_error::Hinted;
use repack_package::Info;
use serde_json::{Value, json};

use crate::context::{Context, Network};
use crate::findings;
use crate::output::{self, joined};

#[derive(clap::Args)]
pub struct Args {
    /// A .conda or .tar.bz2 package, or an ELF or PE file
    #[arg(value_name = "PACKAGE|FILE")]
    path: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Solve the package's dependencies and run the static checks; exit 1 on an error
    #[arg(long)]
    audit: bool,
    #[command(flatten)]
    network: Network,
}

pub fn is_package(path: &Path) -> bool {
    [".conda", ".tar.bz2"]
        .iter()
        .any(|suffix| path.to_string_lossy().ends_with(suffix))
}

fn targets<'a>(binaries: impl IntoIterator<Item = &'a Binary>) -> Vec<String> {
    repack_audit::gpu_targets(binaries)
        .iter()
        .map(ToString::to_string)
        .collect()
}

fn facts(path: &str, binary: &Binary) -> Value {
    json!({
        "path": path,
        "format": if binary.format == Format::Pe { "pe" } else { "elf" },
        "machine": binary.machine,
        "soname": binary.soname,
        "needed": binary.needed,
        "rpath": binary.rpath,
        "runpath": binary.runpath,
        "glibc": binary.glibc().map(|need| need.release.to_string()),
        "libstdcxx": binary.libstdcxx().map(|need| need.release.to_string()),
        "gpu_targets": targets([binary]),
        "gpu_problem": binary.gpu_problem,
    })
}

/// The fields of `described` that have something to say, as rows.
fn rows(described: &Value, fields: &[&str], indent: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
    let row = |field: &&str| {
        let value = match &described[*field] {
            Value::Null => String::new(),
            Value::Array(items) => joined(items.iter().map(text), ", "),
            Value::Object(pairs) => joined(
                pairs
                    .iter()
                    .map(|(key, value)| format!("{key}={}", text(value))),
                ", ",
            ),
            other => text(other),
        };
        (!value.is_empty()).then(|| {
            format!(
                "{indent}{}\t{value}",
                field.replace("gpu", "GPU").replace('_', " ")
            )
        })
    };
    fields.iter().filter_map(row).collect()
}

const BINARY_FIELDS: [&str; 9] = [
    "machine",
    "soname",
    "needed",
    "rpath",
    "runpath",
    "glibc",
    "libstdcxx",
    "gpu_targets",
    "gpu_problem",
];

pub fn run(args: Args, context: &Context) -> Result<()> {
    let shown = args.path.display().to_string();
    if is_package(&args.path) {
        return package(&args, context).with_context(|| shown);
    }
    let Some(binary) = Binary::read(&args.path)
        .with_context(|| shown.clone())?
        .filter(|_| !args.audit)
    else {
        bail!(Hinted::new(
            format!(
                "{shown} is not a package{}",
                if args.audit {
                    ", which --audit needs"
                } else {
                    ", a shared library or a program"
                }
            ),
            "give a .conda or .tar.bz2 file"
        ));
    };
    let described = facts(&shown, &binary);
    Ok(if args.json {
        output::json(&described)
    } else {
        output::table(rows(&described, &BINARY_FIELDS, ""))
    }?)
}

fn package(args: &Args, context: &Context) -> Result<()> {
    let info = Info::read(&args.path)?;
    let (index, provenance) = (info.index()?, info.provenance()?);
    let workshop = context.workshop(
        &args.network,
        super::test::channel_of(&args.path).as_deref(),
    )?;
    let contents = workshop.in_scratch(|folder| {
        repack_package::extract(&args.path, true, folder.join("files").as_path())?;
        anyhow::Ok(Contents::read_all(&folder.join("files"), |path| {
            !path.starts_with("info/")
        })?)
    })?;
    let mut described = info.json::<Value>("index.json")?.unwrap_or_default();
    let binaries = || contents.binaries.values();
    described["size"] = fs_err::metadata(&args.path)?.len().into();
    described["files"] = contents.paths.len().into();
    described["run_exports"] = json!(info.json::<Value>("run_exports.json")?);
    described["glibc"] = json!(
        binaries()
            .filter_map(Binary::glibc)
            .max()
            .map(|need| need.release.to_string())
    );
    described["gpu_targets"] = json!(targets(binaries()));
    described["binaries"] = contents
        .binaries
        .iter()
        .map(|(path, binary)| facts(path, binary))
        .collect();
    described["provenance"] = json!(provenance);
    let allowed = provenance
        .as_ref()
        .map_or(&[][..], |record| &record.allowed);
    let (found, supplied) = args
        .audit
        .then(|| workshop.audit(&index, &contents, allowed))
        .transpose()?
        .unwrap_or_default();
    if args.audit {
        described["supplied"] = json!(supplied);
        described["findings"] = found.iter().map(|finding| json!({ "lint": finding.lint.name(), "severity": finding.severity, "path": finding.path, "message": finding.message })).collect();
    }
    if args.json {
        output::json(&described)
    } else {
        output::table(package_rows(described, &supplied))
    }?;
    findings::print(&found);
    match found
        .iter()
        .filter(|finding| finding.severity == Severity::Error)
        .count()
    {
        0 => Ok(()),
        errors => bail!("the audit found {}", output::count(errors, "error")),
    }
}

fn package_rows(mut described: Value, supplied: &repack_build::Supplied) -> Vec<String> {
    described["size"] = output::size(described["size"].as_u64().unwrap_or(0)).into();
    described["needs"] = findings::supplied_summary(supplied).into();
    let fields = [
        "name",
        "version",
        "build",
        "subdir",
        "license",
        "size",
        "files",
        "depends",
        "constrains",
        "run_exports",
        "needs",
        "glibc",
        "gpu_targets",
    ];
    let (mut all, provenance) = (rows(&described, &fields, ""), &described["provenance"]);
    all.extend(rows(provenance, &["builder", "alternative"], ""));
    for source in provenance["sources"].as_array().into_iter().flatten() {
        all.push(format!(
            "source\t{}",
            source["name"].as_str().unwrap_or_default()
        ));
        all.extend(rows(
            source,
            &["kind", "version", "urls", "sha256", "patches"],
            "  ",
        ));
    }
    let statuses = provenance["files"]
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(_, origin)| origin["status"].as_str());
    let tally = statuses.fold(
        std::collections::BTreeMap::<_, usize>::new(),
        |mut tally, status| {
            *tally.entry(status).or_default() += 1;
            tally
        },
    );
    all.extend((!tally.is_empty()).then(|| {
        format!(
            "origin of files\t{}",
            joined(
                tally
                    .iter()
                    .map(|(status, count)| format!("{count} {status}")),
                ", "
            )
        )
    }));
    for binary in described["binaries"].as_array().into_iter().flatten() {
        let path = binary["path"].as_str().unwrap_or_default();
        all.push(format!("\n{path}"));
        all.extend(rows(binary, &BINARY_FIELDS, "  ").into_iter().chain(rows(
            &provenance["files"][path],
            &["status", "change"],
            "  ",
        )));
    }
    all
}
