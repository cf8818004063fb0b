//! What `import` tells the user.

use std::io::{self, IsTerminal};
use std::path::Path;

use repack_audit::{Lint, Release, Severity, declared_floor};
use repack_build::{Built, BuiltPackage, Options, Placed, TestedTogether, published_file};
use repack_gpu::is_slim_build;
use repack_import::{Import, Provision, Stack};

use crate::commands::gpus;
use crate::findings;
use crate::output::{self, count, size};

/// What pixi assumes of a project's machines.
const PIXIS_GLIBC: &str = "2.28";

pub fn dry_run(import: &Import, options: &Options) -> anyhow::Result<()> {
    let mut lines = vec!["PROJECT\tVERSION\tWHEEL\tUNPACKED\tBECOMES\tBECAUSE".to_owned()];
    let mut to_convert = Vec::new();
    let rows = import.rows();
    for row in &rows {
        let provision = match &row.provision {
            Provision::Converted { key } => {
                if let Some(file) = published_file(&options.output.join(key), &options.gpus)? {
                    let key = file.strip_prefix(&options.output).unwrap_or(&file);
                    format!("{}, which the channel has", key.display())
                } else {
                    to_convert.push(row);
                    key.clone()
                }
            }
            Provision::FromChannels { name, version } => format!("the channels' {name} {version}"),
        };
        let sizes = format!("{}\t{}", size(row.wheel_bytes), size(row.unpacked_bytes));
        lines.push(format!(
            "{}\t{}\t{sizes}\t{provision}\t{}",
            row.project, row.version, row.reason
        ));
    }
    output::table(lines)?;
    findings::print_for_wheels(&import.findings);
    output::message(format!(
        "Would convert {} of {}: {}, or {} unpacked",
        to_convert.len(),
        count(rows.len(), "wheel"),
        size(to_convert.iter().map(|row| row.wheel_bytes).sum()),
        size(to_convert.iter().map(|row| row.unpacked_bytes).sum()),
    ));
    output::message(describe(&import.stack));
    if !options.gpus.is_empty() {
        output::message(
            "A wheel that turns out to have GPU code gets the GPUs into its build string.",
        );
    }
    Ok(())
}

pub fn summarize(import: &Import, built: &Built, script: Option<&Path>) -> io::Result<()> {
    let mut all = import.findings.clone();
    all.extend_from_slice(&built.findings);
    if let Some(tested) = &built.together
        && tested.obstacle.is_none()
    {
        // The test has seen every project's libraries, and not only those of the new packages.
        all.retain(|finding| finding.lint != Lint::MissingLibrary);
        all.extend(tested.findings.clone());
    }
    findings::print_for_wheels(&all);

    let mut total_bytes = 0;
    for package in &built.packages {
        let bytes = fs_err::metadata(&package.file)?.len();
        total_bytes += bytes;
        let verb = if is_new(package) { "Built" } else { "Kept" };
        output::message(format!(
            "{verb} {} ({})",
            package.file.display(),
            size(bytes)
        ));
    }
    let new = built
        .packages
        .iter()
        .filter(|package| is_new(package))
        .count();
    output::message(format!(
        "Imported {}, {new} of them new ({})",
        count(built.packages.len(), "package"),
        size(total_bytes)
    ));
    gpus::say_what_was_saved(built.packages.iter().filter_map(|package| package.slimming));
    let (mut from_channels, mut from_source) = (Vec::new(), Vec::new());
    for row in import.rows() {
        if let Provision::FromChannels { name, version } = row.provision {
            from_channels.push(format!("{name} {version}"));
        } else if row.is_built {
            from_source.push(format!("{} {}", row.project, row.version));
        }
    }
    if !from_source.is_empty() {
        output::message(format!("  built from source: {}", from_source.join(", ")));
    }
    if !from_channels.is_empty() {
        output::message(format!("  from the channels: {}", from_channels.join(", ")));
    }
    output::message(format!(
        "  tests: {}",
        test_summary(built.together.as_ref(), script)
    ));
    output::message(describe(&import.stack));
    say_glibc_floor(built);
    // For scripts. A terminal has just shown the same names.
    if !io::stdout().is_terminal() {
        for package in &built.packages {
            output::data(package.file.display())?;
        }
    }
    Ok(())
}

fn say_glibc_floor(built: &Built) {
    let tested = built.together.iter().flat_map(|tested| &tested.environment);
    let records = (built.packages.iter().map(|package| &package.record))
        .chain(tested.map(|record| &record.package_record));
    let floors = records.filter_map(|record| declared_floor(&record.depends, &["__glibc"]));
    let Some(floor) = floors.max() else { return };
    let mut text = format!("  needs: glibc {floor}");
    if Some(&floor) > Release::parse(PIXIS_GLIBC).as_ref() {
        text += &format!("; for pixi, put `libc = \"{floor}\"` under [system-requirements]");
    }
    output::message(text);
}

/// A client takes a slim build only if it is named.
pub fn spec_to_install(Stack { name, version, .. }: &Stack, built: &Built) -> String {
    let records = built.packages.iter().map(|package| &package.record);
    let mut builds = records
        .filter(|record| record.name.as_normalized() == name)
        .map(|record| record.build.as_str());
    match builds.find(|build| is_slim_build(build)) {
        Some(build) => format!("{name}={version}={build}"),
        None => format!("{name}={version}"),
    }
}

fn describe(stack: &Stack) -> String {
    let mut text = format!("  stack: {} {}", stack.name, stack.version);
    if let Some((previous, changes)) = &stack.changes {
        text += &format!(", which differs from version {previous} in:");
        text.extend(changes.iter().map(|change| format!("\n    {change}")));
    }
    text
}

fn is_new(package: &BuiltPackage) -> bool {
    package.placed == Placed::Published
}

fn test_summary(tested: Option<&TestedTogether>, script: Option<&Path>) -> String {
    let Some(tested) = tested else {
        return "skipped (--no-test)".into();
    };
    if let Some(obstacle) = &tested.obstacle {
        let skipped = if script.is_some() {
            "imports, loads and --test"
        } else {
            "imports and loads"
        };
        return format!("every version is pip's; {skipped} skipped ({obstacle})");
    }
    let TestedTogether {
        modules,
        libraries,
        findings,
        ..
    } = tested;
    let mut summary = format!(
        "every version is pip's; {} of {} modules import; {} of {} libraries load",
        modules.passed, modules.all, libraries.passed, libraries.all
    );
    let skipped = findings
        .iter()
        .filter(|finding| finding.severity == Severity::Skipped)
        .count();
    if skipped > 0 {
        summary += &format!("; {skipped} skipped");
    }
    summary.extend(script.map(|script| format!("; {} passed", script.display())));
    summary
}
