//! Finding a package of the channels that has just what a pure wheel has.

use rattler_conda_types::RepoDataRecord;
use repack_channel::{INTERPRETER, name_in, parse_spec};
use repack_wheels::Target;

use super::Provider;
use crate::error::Result;
use crate::output_channel::is_converted;
use crate::project::Project;
use crate::upstream::{
    COMES_WITH_PYTHON, Upstream, has_version_of, likely_names, name_of, version_in,
};

pub(super) fn provider(project: &Project, upstream: &Upstream) -> Result<Provider> {
    let names = likely_names(project.name().as_ref());
    let records = upstream.matching(&names)?;
    let mut reason = "the channels lack this version".to_owned();
    for name in names {
        let mut builds = records
            .iter()
            .filter(|record| name_of(record) == name)
            .peekable();
        let Some(first) = builds.peek().copied() else {
            continue;
        };
        if is_converted(&first.package_record) {
            reason = format!("this channel has its own {name}");
        }
        // Under strict priority, a client sees only the first channel that has the name.
        let visible = builds.filter(|record| {
            record.channel == first.channel && !is_converted(&record.package_record)
        });
        let fitting = visible
            .filter(|record| has_version_of(record, project) && suits(record, upstream.target));
        let Some(package) = fitting.max_by_key(|record| &record.package_record) else {
            continue;
        };
        match difference(project, package, upstream)? {
            Some(difference) => reason = format!("the channels' {name} {difference}"),
            None => {
                return Ok(Provider {
                    package: Some(package.clone()),
                    is_demanded: false,
                    reason: "it is the same project and version".into(),
                });
            }
        }
    }
    Ok(Provider::wheel(reason))
}

fn suits(record: &RepoDataRecord, target: Target) -> bool {
    let systems: &[&str] = if target.subdir().is_windows() {
        &["__win"]
    } else {
        &["__unix", "__linux"]
    };
    let python = target
        .python_version()
        .to_string()
        .parse()
        .expect("three numbers");
    let is_met = |text: &String| match name_in(text) {
        INTERPRETER => parse_spec(text)
            .is_ok_and(|spec| spec.version.is_none_or(|range| range.matches(&python))),
        name => !name.starts_with("__") || systems.contains(&name),
    };
    let package = &record.package_record;
    package.noarch.is_python() && package.depends.iter().all(is_met)
}

/// The first thing of the wheel that `package` does not have.
fn difference(
    project: &Project,
    package: &RepoDataRecord,
    upstream: &Upstream,
) -> Result<Option<String>> {
    let theirs = upstream.files(package)?;
    if version_in(&theirs, project).as_ref() != Some(project.version()) {
        return Ok(Some("has no metadata of this release".into()));
    } else if COMES_WITH_PYTHON.contains(&project.name().as_ref()) {
        // The channels patch these, and converting one would hide theirs from every environment.
        return Ok(None);
    }
    for (path, sha256) in project.files() {
        let shown = path
            .strip_prefix(&format!("{}/", project.layout.site_packages))
            .unwrap_or(&path);
        match theirs.get(&path) {
            None => return Ok(Some(format!("lacks {shown}"))),
            Some(theirs) if sha256.is_none() || *theirs != sha256 => {
                return Ok(Some(format!("has another {shown}")));
            }
            Some(_) => {}
        }
    }
    let wanted = &project.metadata.entry_points;
    if wanted.is_empty() {
        return Ok(None);
    }
    let programs = upstream.entry_points(package)?;
    let missing = wanted.iter().find(|program| !programs.contains(program));
    Ok(missing.map(|program| format!("lacks the program {}", program.command)))
}
