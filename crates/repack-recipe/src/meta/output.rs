//! Outputs: what each inherits from the top level, and what enters its hash.

use std::collections::BTreeSet;
use std::ops::Range;

use rattler_conda_types::{PackageName, Subdir, Version};

use super::requirements::DependencyReader;
use super::used::Scanner;
use super::{build, script, source};
use crate::context::Context;
use crate::dependency::Dependency;
use crate::extension::Extension;
use crate::glob::Globs;
use crate::hash::BuildString;
use crate::plan::{FileScope, Output, Script, Step};
use crate::problem::Result;
use crate::section::Section;
use crate::text::Lines;
use crate::variant::Variant;
use crate::yaml::{Node, Value};

pub(super) struct Recipe<'a> {
    pub name: String,
    context: &'a Context<'a>,
    variant: &'a Variant,
    root: &'a Section<'a>,
    extension: &'a Extension,
    scanner: Scanner<'a>,
    version: Option<String>,
    entries: Vec<Section<'a>>,
    outputs_block: Range<usize>,
    dependencies: DependencyReader,
}

impl<'a> Recipe<'a> {
    pub fn new(
        context: &'a Context,
        variant: &'a Variant,
        root: &'a Section,
        selected: &'a Lines,
        extension: &'a Extension,
    ) -> Result<Self> {
        let package = root.section("package")?;
        let (name, version) = (checked_name(&package)?, checked_version(&package)?);
        package.warn_unread();
        let entries = root.sections("outputs")?;
        let mut versions: std::collections::BTreeMap<_, _> = version
            .iter()
            .map(|version| (name.clone(), version.clone()))
            .collect();
        for entry in &entries {
            let version = checked_version(entry)?.or(version.clone());
            versions.insert(
                checked_name(entry)?,
                version.map_or_else(|| package.required("version"), Ok)?,
            );
        }
        if entries.is_empty() {
            package.required("version")?;
        }
        let scanner = Scanner {
            file: context.file,
            selected,
            variant,
            ignore_build_only: context.config.extended("ignore_build_only_deps"),
        };
        let outputs_block = root
            .raw("outputs")
            .map_or(0..0, |node| scanner.block(node.line));
        Ok(Self {
            name,
            context,
            variant,
            root,
            extension,
            scanner,
            version,
            entries,
            outputs_block,
            dependencies: DependencyReader { versions },
        })
    }

    /// The top-level step, if outputs share it, and the outputs that are not skipped.
    pub fn stage_and_outputs(&self) -> Result<(Option<Step>, Vec<Output>)> {
        let top = self.top_step()?;
        let implicit = Section::new(self.context.file, "outputs", &Node::empty_map(1))?;
        if self.entries.is_empty() {
            let mut outputs = Vec::from_iter(self.output(&implicit, &self.name, None)?);
            for output in &mut outputs {
                output.step = top.clone();
                (output.stage, output.scope) = (None, FileScope::Own);
            }
            return Ok((None, outputs));
        }
        let (mut outputs, mut names) = (Vec::new(), Vec::new());
        for entry in &self.entries {
            let name = entry.required("name")?;
            outputs.extend(self.output(entry, &name, Some(self.scanner.block(entry.node.line)))?);
            names.push(name);
        }
        let needs_an_output = top
            .requirements
            .run
            .iter()
            .any(|dependency| names.iter().any(|name| name == dependency.name()));
        if needs_an_output && !names.contains(&self.name) {
            outputs.extend(self.output(&implicit, &self.name, None)?);
        }
        // Where no output takes the top-level sections, they are still read for their warnings.
        self.output(&implicit, &self.name, None)?;
        Ok((Some(top), outputs))
    }

    /// The values that the top level uses.
    pub fn shared_values(&self) -> Result<Variant> {
        let top = self.top_step()?;
        let keys = self.scanner.keys(
            |line| !self.outputs_block.contains(&line),
            &top.requirements,
            self.top_script_file()?.as_ref(),
        );
        Ok(self
            .variant
            .iter()
            .filter(|(key, _)| keys.contains(*key))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect())
    }

    fn top_script_file(&self) -> Result<Option<Script>> {
        Script::beside_recipe(self.context.file.folder(), "bld.bat", self.context.target)
    }

    fn top_step(&self) -> Result<Step> {
        let build = self.root.section("build")?;
        let requirements = self.root.section("requirements")?;
        let mut step = self.step(&self.name, &build, &requirements)?;
        requirements.warn_unread();
        step.sources = source::read(self.root, self.variant)?;
        step.install = self.extension.install.clone();
        step.script = script::top_level(&build, self.context.target)?;
        Ok(step)
    }

    fn step(&self, name: &str, build: &Section, requirements: &Section) -> Result<Step> {
        let mut lists = self.dependencies.requirements(requirements, build)?;
        lists.run.retain(|dependency| dependency.name() != name);
        let uses_compiler = self.context.file.text.lines().any(|line| {
            line.split("{{")
                .skip(1)
                .any(|call| call.trim_start().starts_with("compiler"))
        });
        let is_native = self.context.target == self.context.request.build_platform;
        Ok(Step {
            name: name.to_owned(),
            version: self
                .dependencies
                .versions
                .get(name)
                .or(self.version.as_ref())
                .cloned()
                .unwrap_or_default(),
            build_number: build
                .number("number")?
                .or(self.root.section("build")?.number("number")?)
                .unwrap_or(0),
            sources: Vec::new(),
            install: Vec::new(),
            script: None,
            script_env: build::script_env(build)?,
            secrets: Vec::new(),
            merges_build_and_host: build
                .boolean("merge_build_host")?
                .unwrap_or(is_native && requirements.raw("host").is_none() && !uses_compiler),
            variant: self.variant.clone(),
            requirements: lists,
            conda_build_rules: Some(self.context.config.conda_build_rules()),
        })
    }

    /// An output's section replaces the parent's; one named like the parent merges with it by key.
    fn inherited(
        &self,
        entry: &Section,
        key: &'static str,
        is_parent: bool,
    ) -> Result<Section<'a>> {
        let own = match entry.raw(key) {
            Some(
                list @ Node {
                    value: Value::List(_),
                    line,
                },
            ) if key == "requirements" => Some(Node {
                line: *line,
                value: Value::Map(vec![
                    ("host".into(), list.clone()),
                    ("run".into(), list.clone()),
                ]),
            }),
            Some(_) => Some(entry.section(key)?.node),
            None => None,
        };
        let parent = self.root.section(key)?.node;
        let never_inherited = [
            "script",
            "run_exports",
            "entry_points",
            "noarch",
            "noarch_python",
        ];
        let inherits = |name: &str| match &own {
            _ if is_parent => {
                name != "script" && own.as_ref().is_none_or(|own| own.get(name).is_none())
            }
            Some(_) => false,
            None => matches!(key, "build" | "about") && !never_inherited.contains(&name),
        };
        let mut entries: Vec<_> = parent
            .entries()
            .iter()
            .filter(|(name, _)| inherits(name))
            .cloned()
            .collect();
        entries.extend(own.iter().flat_map(Node::entries).cloned());
        Section::new(
            self.context.file,
            key,
            &Node {
                line: own.map_or(parent.line, |own| own.line),
                value: Value::Map(entries),
            },
        )
    }

    fn output(
        &self,
        entry: &Section,
        name: &str,
        block: Option<Range<usize>>,
    ) -> Result<Option<Output>> {
        let (target, is_parent) = (self.context.target, name == self.name);
        let section = |key| self.inherited(entry, key, is_parent);
        let build = section("build")?;
        if build.boolean("skip")? == Some(true) {
            return Ok(None);
        }
        entry.refuse(
            &["entry_points", "script_interpreter", "target"],
            "build this output with conda-build",
        )?;
        if entry
            .text("type")?
            .is_some_and(|kind| !kind.starts_with("conda"))
        {
            return Err(entry
                .problem("type", "is not supported")
                .remedy("repack writes only .conda packages"));
        }
        let extension = Extension::read(&entry.section("extra")?, self.context.request.lints)?;
        let mut step = self.step(name, &build, &section("requirements")?)?;
        let script_file = script::named(entry, "script")?;
        step.script = script_file.clone().or(script::inline(&build, target)?);
        step.install = extension.install.clone();
        step.build_number = entry.number("number")?.unwrap_or(step.build_number);

        let (scope, files) = match entry.raw("files").map(|node| &node.value) {
            Some(Value::Map(_)) => {
                let lists = entry.section("files")?;
                let files = lists
                    .globs("include", Globs::tree)?
                    .without(lists.globs("exclude", Globs::tree)?);
                lists.deny_unread()?;
                (FileScope::New, files)
            }
            _ if entry.items("files").next().is_some() => {
                (FileScope::Prefix, entry.globs("files", Globs::tree)?)
            }
            _ if is_parent && !step.makes_files() => (FileScope::New, Globs::all_or_none(true)),
            _ => (FileScope::Own, Globs::all_or_none(true)),
        };
        let mut test = build::test(&section("test")?, &self.dependencies)?;
        if is_parent && test.scripts.is_empty() {
            test.scripts = script::implicit_tests(self.context.file.folder(), target)?;
        }
        let mut binaries = build::binaries(&build)?;
        self.extension.apply(&mut binaries);
        extension.apply(&mut binaries);
        let is_noarch = build::is_noarch(&build)?;
        let inside = |line| {
            block.as_ref().is_some_and(|block| block.contains(&line))
                || (is_parent && !self.outputs_block.contains(&line))
        };
        let scanned_script = if is_parent {
            self.top_script_file()?
        } else {
            script_file
        };
        let used = self
            .scanner
            .keys(inside, &step.requirements, scanned_script.as_ref());
        let has_own_exports = entry.get("run_exports").is_some() && entry.raw("build").is_none();
        if entry.get("run_exports").is_some() && !has_own_exports {
            self.context.file.warn(
                entry
                    .problem(
                        "run_exports",
                        "has no effect beside `build`, as in conda-build",
                    )
                    .remedy("move it under `build`"),
            );
        }
        let output = Output {
            subdir: if is_noarch { Subdir::NoArch } else { target },
            stage: Some(0),
            inherits_stage_exports: false,
            siblings: Default::default(),
            scope,
            files,
            always_include: build.globs("always_include_files", Globs::tree)?,
            link_scripts: script::link_scripts(&build, name, is_parent, target)?,
            hashed_variant: self.hashed_variant(used, &step, &build, is_noarch)?,
            track_features: build.texts("track_features")?,
            binaries,
            placeholders: build::placeholders(&build)?,
            test,
            about: build::about(&section("about")?, &self.root.section("extra")?)?,
            includes_recipe: build.boolean("include_recipe")? != Some(false),
            run_exports: self.dependencies.run_exports(if has_own_exports {
                entry
            } else {
                &build
            })?,
            build_string: build_string(&build, &step)?,
            step,
        };
        // An output that inherits `build` still reads its `run_exports` at the top level.
        build.raw("run_exports");
        build.warn_unread();
        entry.warn_unread();
        Ok(Some(output))
    }

    fn hashed_variant(
        &self,
        mut keys: BTreeSet<String>,
        step: &Step,
        build: &Section,
        is_noarch: bool,
    ) -> Result<Variant> {
        keys.insert("channel_targets".into());
        keys.extend((!is_noarch).then(|| "target_platform".into()));
        for ignored in build.texts("force_ignore_keys")? {
            keys.remove(&ignored);
        }
        keys.extend(build.texts("force_use_keys")?);
        keys.extend(self.extension.alternatives.iter().cloned());
        let mut unhashed = vec!["python", "r_base", "perl", "lua"];
        unhashed.extend(
            self.context
                .config
                .extended("ignore_version")
                .iter()
                .map(String::as_str),
        );
        unhashed.extend(pins_numpy(step).then_some("numpy"));
        let mut hashed = self.variant.clone();
        hashed.retain(|key, value| {
            keys.contains(key)
                && !self.scanner.is_irrelevant(key, &step.requirements)
                && (value.contains(' ') || !unhashed.iter().any(|start| key.starts_with(start)))
        });
        if hashed.keys().eq(["target_platform"]) {
            hashed.clear();
        }
        Ok(hashed)
    }
}

fn pins_numpy(step: &Step) -> bool {
    step.requirements
        .run
        .iter()
        .any(|dependency| dependency.text() == Some("numpy x.x"))
}

fn build_string(build: &Section, step: &Step) -> Result<BuildString> {
    if let Some(text) = build.text("string")? {
        if !text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_.+".contains(c))
        {
            return Err(build
                .problem("string", format!("is `{text}`"))
                .remedy("use only letters, digits, `_`, `.` and `+`"));
        }
        return Ok(BuildString::Explicit(text));
    }
    let lists = &step.requirements;
    let built_with = if lists.host.is_empty() {
        &lists.build
    } else {
        &lists.host
    };
    let mut prefix = String::new();
    for (short, name, places) in [
        ("np", "numpy", 2),
        ("py", "python", 2),
        ("pl", "perl", 3),
        ("lua", "lua", 2),
        ("r", "r-base", 2),
    ] {
        let Some(requirement) = built_with
            .iter()
            .find(|dependency| dependency.name() == name)
        else {
            continue;
        };
        if lists.run.iter().any(|dependency| dependency.name() == name)
            && (name != "numpy" || pins_numpy(step))
        {
            let written = match requirement {
                Dependency::Spec(spec) => spec
                    .text()
                    .split(' ')
                    .nth(1)
                    .filter(|version| version.starts_with(|c: char| c.is_ascii_digit())),
                _ => None,
            };
            let version = written
                .or(step
                    .variant
                    .get(&name.replace('-', "_"))
                    .map(String::as_str))
                .unwrap_or_default();
            prefix.push_str(short);
            prefix.extend(version.split(['.', ' ', '*']).take(places));
        }
    }
    Ok(BuildString::Default { prefix })
}

fn checked_name(section: &Section) -> Result<String> {
    let name = section.required("name")?;
    if name.parse::<PackageName>().is_err() || name != name.to_lowercase() || name.starts_with('.')
    {
        return Err(section
            .problem("name", format!("is `{name}`"))
            .remedy("use lower-case letters, digits, `-`, `_` and `.`"));
    }
    Ok(name)
}

fn checked_version(section: &Section) -> Result<Option<String>> {
    match section.text("version")? {
        Some(version) if version.contains('-') || version.parse::<Version>().is_err() => {
            Err(section
                .problem("version", format!("is `{version}`"))
                .remedy("use letters, digits, `.` and `_`, as in 1.2.0rc1"))
        }
        version => Ok(version),
    }
}
