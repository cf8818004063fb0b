//! `repack inspect`.

mod description;
mod gpus;
mod table;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use repack_audit::{Binary, Contents, Severity};
use repack_error::Hinted;
use repack_gpu::Gpus;
use repack_package::Info;

use super::download::{NamedFile, is_package};
use super::gpus::GpuOption;
use crate::context::Context;
use crate::network::Network;
use crate::{findings, output};
use description::{BinaryDescription, FileDescription, PackageDescription};
use gpus::{GpuDescription, GpuFile};

#[derive(clap::Args)]
#[command(mut_arg("names", |gpu| gpu.help("Show what a build for just these GPUs would save")))]
pub struct Args {
    /// A .conda or .tar.bz2 package, or an ELF or PE file, by path or URL
    #[arg(value_name = "PACKAGE|FILE")]
    path: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Solve the package's dependencies and run the static checks; exit 1 on an error
    #[arg(long)]
    audit: bool,
    /// Print the package's CycloneDX bill of materials
    #[arg(long, conflicts_with_all = ["audit", "names"])]
    sbom: bool,
    #[command(flatten)]
    gpu: GpuOption,
    #[command(flatten)]
    network: Network,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let shown = args.path.display().to_string();
    let file = NamedFile::fetch(&args.path, &args.network, context)?;
    if is_package(&file.path) && args.sbom {
        return print_sbom(&file.path).context(shown);
    }
    if is_package(&file.path) {
        return inspect_package(&file, &args, context).context(shown);
    }
    let not_a_package = |rest| {
        Hinted::new(
            format!("{shown} is not a package, {rest}"),
            "give a .conda or .tar.bz2 file",
        )
    };
    let binary = Binary::read(&file.path).with_context(|| shown.clone())?;
    if args.audit {
        bail!(not_a_package("which --audit needs"));
    }
    if args.sbom {
        bail!(not_a_package("which --sbom needs"));
    }
    let binary = binary.ok_or_else(|| not_a_package("a shared library or a program"))?;
    let files = [GpuFile::read(&shown, &binary, &file.path)?];
    let asked = args.gpu.gpus(context)?;
    let description = FileDescription {
        binary: BinaryDescription::new(&shown, &binary),
        gpus: GpuDescription::new(&files, &Gpus::default(), &asked),
    };
    if args.json {
        output::json(&description)?;
    } else {
        output::table(table::of_file(&description))?;
    }
    gpus::explain_savings(&files, &asked);
    Ok(())
}

fn print_sbom(package: &Path) -> Result<()> {
    let Some(sbom) = repack_package::read_sbom(package)? else {
        bail!(Hinted::new(
            "it has no bill of materials, since repack did not build it",
            "`repack inspect --json` shows what any package holds"
        ));
    };
    Ok(output::json(&sbom)?)
}

fn inspect_package(file: &NamedFile, args: &Args, context: &Context) -> Result<()> {
    let info = Info::read(&file.path)?;
    let index = info.index()?;
    let session = file.session(&args.network, context)?;
    let scratch = session.services.scratch.folder("inspect")?;
    let folder = scratch.path().join("files");
    repack_package::extract(&file.path, true, &folder)?;
    let contents = Contents {
        placeholders: placeholders(&info)?,
        ..Contents::read_all(&folder, |path| !path.starts_with("info/"))?
    };

    let mut files = Vec::new();
    for (path, binary) in &contents.binaries {
        files.push(GpuFile::read(path, binary, &folder.join(path))?);
    }
    let slimmed_for = info.provenance()?.map(|provenance| provenance.gpus());
    let asked = args.gpu.gpus(context)?;
    let gpus = GpuDescription::new(&files, &slimmed_for.unwrap_or_default(), &asked);
    let mut description = PackageDescription::new(&file.path, &info, &contents, gpus)?;
    let mut found = Vec::new();
    if args.audit {
        let allowed = description
            .provenance
            .as_ref()
            .map_or(&[][..], |provenance| &provenance.allowed);
        let environments = session.services.environments()?;
        let verdicts =
            repack_build::audit_package(&index, &contents, allowed, &environments, &session.task)?;
        description.add_audit(&verdicts);
        found = verdicts.findings;
    }
    if args.json {
        output::json(&description)?;
    } else {
        output::table(table::of_package(&index, &description))?;
    }
    gpus::explain_savings(&files, &asked);
    findings::print(&found);
    if args.audit && !args.json && found.is_empty() {
        output::message("The audit has no findings.");
    }
    match found
        .iter()
        .filter(|finding| finding.severity == Severity::Error)
        .count()
    {
        0 => Ok(()),
        errors => bail!("the audit found {}", output::count(errors, "error")),
    }
}

/// The prefix that installers replace in each file that has one.
fn placeholders(info: &Info) -> Result<BTreeMap<String, String>> {
    let files = info.paths()?.into_iter().flatten();
    Ok(files
        .filter_map(|file| Some((file.path, file.prefix_placeholder?)))
        .collect())
}
