//! Sources, scripts and requirements of a `recipe.yaml` output.

use rattler_build_recipe::stage1::source::{GitRev, GitUrl};
use rattler_build_recipe::stage1::{self, StagingCache};
use rattler_build_script::ScriptContent;
use rattler_conda_types::PackageName;

use super::unsupported::{problem_at, refuse_if, warn_unsupported};
use crate::context::Context;
use crate::dependency::{Dependency, Requirements};
use crate::plan::{Checksum, Language, Origin, Script, Source, Step};
use crate::problem::Result;
use crate::script::read_script;
use crate::spec::Spec;
use crate::variant::Variant;

pub(super) fn stage(
    context: &Context,
    variant: &Variant,
    cache: &StagingCache,
    heir: &stage1::Recipe,
) -> Result<Step> {
    let own = stage1::Recipe {
        build: cache.build.clone(),
        requirements: cache.requirements.clone(),
        source: cache.source.clone(),
        ..heir.clone()
    };
    Ok(Step {
        name: cache.name.clone(),
        ..convert(context, variant, &own)?
    })
}

pub(super) fn convert(
    context: &Context,
    variant: &Variant,
    recipe: &stage1::Recipe,
) -> Result<Step> {
    let lists = &recipe.requirements;
    refuse_if(recipe.build.plan.script().is_none(), context.file, "steps")?;
    refuse_if(!lists.extras.is_empty(), context.file, "extras")?;
    let written = recipe.build.plan.script().cloned().unwrap_or_default();
    let names = |names: &[PackageName]| {
        names
            .iter()
            .map(|name| name.as_normalized().to_owned())
            .collect()
    };
    let assigned = written
        .env
        .iter()
        .map(|(name, value)| (name.clone(), Some(value.clone())));
    Ok(Step {
        name: recipe.package.name.as_normalized().to_owned(),
        version: recipe.package.version.to_string(),
        build_number: recipe.build.number.unwrap_or(0),
        sources: recipe
            .source
            .iter()
            .map(|entry| source(context, entry))
            .collect::<Result<_>>()?,
        install: Vec::new(),
        script: match written.content {
            ScriptContent::Default if recipe.inherits_from.is_some() => None,
            _ => script(context, &written)?,
        },
        script_env: assigned
            .chain(written.secrets.iter().map(|name| (name.clone(), None)))
            .collect(),
        secrets: written.secrets.clone(),
        merges_build_and_host: recipe.build.merge_build_and_host_envs,
        variant: variant.clone(),
        requirements: Requirements {
            build: dependencies(&lists.build),
            host: dependencies(&lists.host),
            run: dependencies(&lists.run),
            constraints: dependencies(&lists.run_constraints),
            ignore_exports_named: names(&lists.ignore_run_exports.by_name),
            ignore_exports_from: names(&lists.ignore_run_exports.from_package),
        },
        conda_build_rules: None,
    })
}

pub(super) fn dependencies(list: &[stage1::Dependency]) -> Vec<Dependency> {
    let convert = |dependency: &stage1::Dependency| match dependency {
        stage1::Dependency::Spec(spec) => Dependency::Spec(Spec::new(spec.to_string())),
        stage1::Dependency::PinSubpackage(pin) => Dependency::V1Pin {
            pin: Box::new(pin.pin_subpackage.clone()),
            sibling: true,
        },
        stage1::Dependency::PinCompatible(pin) => Dependency::V1Pin {
            pin: Box::new(pin.pin_compatible.clone()),
            sibling: false,
        },
    };
    list.iter().map(convert).collect()
}

pub(super) fn script(
    context: &Context,
    written: &rattler_build_script::Script,
) -> Result<Option<Script>> {
    let (folder, target) = (context.file.folder(), context.target);
    refuse_if(written.cwd.is_some(), context.file, "cwd")?;
    let from_file = |name: &std::path::Path| {
        let path = folder.join(name);
        read_script(&if path.extension().is_some() {
            path
        } else {
            path.with_extension(if target.is_windows() { "bat" } else { "sh" })
        })
    };
    let is_file_name = |text: &str| {
        !text.contains([' ', '\n'])
            && [".sh", ".bat", ".py"]
                .iter()
                .any(|suffix| text.ends_with(suffix))
    };
    let mut script = match &written.content {
        ScriptContent::Default => return Script::beside_recipe(folder, "build.bat", target),
        ScriptContent::Path(path) => from_file(path)?,
        ScriptContent::CommandOrPath(text) if is_file_name(text) => from_file(text.as_ref())?,
        ScriptContent::CommandOrPath(text) | ScriptContent::Command(text) => {
            Script::inline(text.clone(), target)
        }
        ScriptContent::Commands(lines) => Script::inline(lines.join("\n"), target),
    };
    script.language = match written.interpreter.as_deref() {
        None => script.language,
        Some("bash") => Language::Bash,
        Some("python") => Language::Python,
        Some("cmd") => Language::Batch,
        Some(_) => {
            return Err(problem_at(context.file, "interpreter", "is not supported")
                .remedy("use bash or python"));
        }
    };
    Ok((!script.text.trim().is_empty()).then_some(script))
}

fn source(context: &Context, entry: &stage1::Source) -> Result<Source> {
    let (file, folder) = (context.file, context.file.folder());
    let text = |path: &std::path::Path| path.display().to_string();
    let (origin, digests, file_name, target_directory, patches, filter) = match entry {
        stage1::Source::Url(url) => {
            if url.attestation.is_some() {
                warn_unsupported(file, "attestation");
            }
            let origin = Origin::Urls(url.url.iter().map(ToString::to_string).collect());
            (
                origin,
                (url.sha256, url.md5),
                url.file_name.clone(),
                &url.target_directory,
                &url.patches,
                &url.filter,
            )
        }
        stage1::Source::Path(path) => {
            let file_name = path.file_name.as_deref().map(text);
            (
                Origin::Path(folder.join(&path.path)),
                (path.sha256, path.md5),
                file_name,
                &path.target_directory,
                &path.patches,
                &path.filter,
            )
        }
        stage1::Source::Git(git) => {
            refuse_if(git.lfs, file, "lfs")?;
            let url = match &git.url {
                GitUrl::Url(url) => url.to_string(),
                GitUrl::Ssh(url) => url.clone(),
                GitUrl::Path(path) => text(&folder.join(path)),
            };
            let named = match &git.rev {
                GitRev::Branch(name) | GitRev::Tag(name) | GitRev::Commit(name) => {
                    Some(name.clone())
                }
                GitRev::Head => None,
            };
            (
                Origin::Git {
                    url,
                    revision: git.expected_commit.clone().or(named),
                },
                (None, None),
                None,
                &git.target_directory,
                &git.patches,
                &git.filter,
            )
        }
    };
    refuse_if(!filter.is_empty(), file, "filter")?;
    let target_directory = target_directory.as_deref().map(text).unwrap_or_default();
    if [file_name.as_deref().unwrap_or_default(), &target_directory]
        .iter()
        .any(|path| path.starts_with('/') || path.split('/').any(|part| part == ".."))
    {
        return Err(
            problem_at(file, "source", "has a path that leaves the work folder")
                .remedy("write a relative path without `..`"),
        );
    }
    let checksums = [
        ("sha256", digests.0.map(hex::encode)),
        ("md5", digests.1.map(hex::encode)),
    ];
    let line = file
        .text
        .lines()
        .position(|line| line.trim() == "source:")
        .unwrap_or(0)
        + 1;
    Ok(Source {
        origin,
        checksums: checksums
            .into_iter()
            .filter_map(|(algorithm, hex)| {
                Some(Checksum {
                    algorithm,
                    hex: hex?,
                })
            })
            .collect(),
        // In this format, naming the file also says not to unpack it.
        unpack: file_name.is_none(),
        file_name,
        folder: target_directory,
        hoist: true,
        patches: patches
            .iter()
            .map(|patch| {
                folder.join(patch.resolve(|name| (name == "RECIPE_DIR").then(|| folder.to_owned())))
            })
            .collect(),
        location: format!("{}:{line}", file.path.display()),
    })
}
