//! Telling a metapackage from a package whose files went astray.

use repack_audit::{Finding, Lint, Severity};
use repack_recipe::{Output, Step};

/// A script with none of these words is likely there only to do nothing.
const INSTALLING_WORDS: [&str; 3] = ["PREFIX", "SP_DIR", "install"];

/// For an output that has no files. `None` if it is plainly a metapackage.
pub(super) fn judge(output: &Output, stage: Option<&Step>) -> Option<Finding> {
    let finding = |cause: &str| {
        Lint::EmptyPackage.at(&output.step.name, format!("has no files, although {cause}"))
    };
    if !output.files.unmatched::<&str>(&[]).is_empty() {
        return Some(finding("`files` lists some"));
    }
    let stage = stage.filter(|_| output.reads_stage());
    let steps = || stage.into_iter().chain([&output.step]);
    if output.files.is_empty()
        || steps().all(|step| step.sources.is_empty())
        || !steps().any(Step::makes_files)
    {
        return None;
    }

    // Outputs often share a script that installs nothing for some of them.
    let requirements = &output.step.requirements;
    let mut specs = requirements.run.iter().chain(&requirements.constraints);
    let gathers_siblings = specs
        .any(|spec| spec.name() != output.step.name && output.siblings.contains_key(spec.name()));
    let has_purpose = !requirements.run.is_empty()
        || !requirements.constraints.is_empty()
        || !output.run_exports.is_empty();
    let tries_to_install = steps().any(|step| {
        let mut scripts = step.script.iter();
        !step.install.is_empty()
            || scripts.any(|script| {
                INSTALLING_WORDS
                    .iter()
                    .any(|word| script.text.contains(word))
            })
    });
    let may_be_meant = gathers_siblings
        || !output.link_scripts.is_empty()
        || !output.track_features.is_empty()
        || (has_purpose && !tries_to_install);
    let finding = finding("it has a source and a script or install rules");
    Some(if may_be_meant {
        finding.rated(Severity::Warning)
    } else {
        finding
    })
}
