//! The sections that describe a package: `build` and `about`.

use std::collections::BTreeMap;

use rattler_conda_types::NoArchKind;

use crate::extension::inner_path;
use crate::glob::Globs;
use crate::plan::{About, Binaries, Placeholders, Python};
use crate::problem::Result;
use crate::section::Section;
use crate::yaml::Node;

pub(super) fn refuse_unsupported(build: &Section) -> Result<()> {
    build.refuse(&["noarch_python"], "write `noarch: python`")?;
    build.refuse(
        &[
            "features",
            "requires_features",
            "provides_features",
            "pin_depends",
        ],
        "build this with conda-build",
    )
}

pub(super) fn noarch(build: &Section) -> Result<Option<NoArchKind>> {
    let Some(kind) = build.text("noarch")? else {
        return Ok(None);
    };
    match (
        build.get("noarch").and_then(Node::boolean),
        kind.to_lowercase().as_str(),
    ) {
        (Some(false), _) | (None, "none") => Ok(None),
        (Some(true), _) | (None, "generic") => Ok(Some(NoArchKind::Generic)),
        (None, "python") => Ok(Some(NoArchKind::Python)),
        _ => Err(build
            .problem("noarch", format!("is `{kind}`"))
            .remedy("write `generic` or `python`")),
    }
}

pub(super) fn python(build: &Section) -> Result<Python> {
    let mut entry_points = Vec::new();
    for text in build.texts("entry_points")? {
        let entry_point = text.parse().map_err(|_| {
            build
                .problem("entry_points", format!("has `{text}`"))
                .remedy("write `command = module:function`")
        })?;
        entry_points.push(entry_point);
    }
    let is_abi3 = build.boolean("python_version_independent")? == Some(true);
    let key = "python_site_packages_path";
    Ok(Python {
        is_version_independent: is_abi3 || noarch(build)? == Some(NoArchKind::Python),
        entry_points,
        site_packages_path: build.get(key).map(|_| inner_path(build, key)).transpose()?,
    })
}

pub(super) fn script_env(build: &Section) -> Result<Vec<(String, Option<String>)>> {
    let mut variables = Vec::new();
    for entry in build.texts("script_env")? {
        match entry.split_once('=') {
            Some((name, value)) => variables.push((name.to_owned(), Some(value.to_owned()))),
            None => variables.push((entry, None)),
        }
    }
    Ok(variables)
}

pub(super) fn binaries(build: &Section) -> Result<Binaries> {
    let either = |old, new| {
        Ok(build
            .globs(old, Globs::flat)?
            .or(build.globs(new, Globs::flat)?))
    };
    Ok(Binaries {
        relocate: match build.raw("binary_relocation") {
            Some(_) => build.globs("binary_relocation", Globs::tree)?,
            None => Globs::all_or_none(true),
        },
        rpaths: if build.get("rpaths").is_some() {
            build.texts("rpaths")?
        } else {
            vec!["lib".into()]
        },
        allowed_missing: either("missing_dso_whitelist", "missing_dso_allowlist")?,
        allowed_search_paths: either("runpath_whitelist", "runpath_allowlist")?,
        unchecked: build.globs("overlinking_ignore_patterns", Globs::flat)?,
        error_overlinking: build.boolean("error_overlinking")?,
        error_overdepending: build.boolean("error_overdepending")? == Some(true),
        ..Binaries::default()
    })
}

pub(super) fn placeholders(build: &Section) -> Result<Placeholders> {
    Ok(Placeholders {
        ignore: build.globs("ignore_prefix_files", Globs::tree)?,
        text: build.globs("has_prefix_files", Globs::tree)?,
        binary: build.globs("binary_has_prefix_files", Globs::tree)?,
        all_binaries: build.boolean("detect_binary_files_with_prefix")? != Some(false),
        no_link: build.globs("no_link", Globs::flat)?,
        skip_pyc: build.globs("skip_compile_pyc", Globs::flat)?,
    })
}

pub(super) fn about(section: &Section, extra: &Section) -> Result<About> {
    let keys = [
        "home",
        "dev_url",
        "doc_url",
        "doc_source_url",
        "license",
        "license_family",
        "license_url",
        "license_file",
        "prelink_message",
        "readme",
        "summary",
        "description",
        "identifiers",
        "tags",
        "keywords",
    ];
    let mut fields = BTreeMap::new();
    for key in keys {
        if let Some(node) = section.get(key) {
            fields.insert(key.to_owned(), node.to_json());
        }
    }
    let mut others = serde_json::Map::new();
    for (key, node) in extra.node.entries() {
        if key != "repack" {
            others.insert(key.clone(), node.to_json());
        }
    }
    fields.insert("extra".into(), others.into());

    let about = About {
        fields,
        license_files: documents(section, "license_file")?,
        prelink_messages: documents(section, "prelink_message")?,
        readmes: documents(section, "readme")?,
    };
    section.warn_unread()?;
    Ok(about)
}

fn documents(about: &Section, key: &'static str) -> Result<Vec<Globs>> {
    let mut documents = Vec::new();
    for path in about.texts(key)? {
        // Both folders are searched in any case.
        let pattern = path
            .trim_start_matches("${SRC_DIR}/")
            .trim_start_matches("${RECIPE_DIR}/");
        let globs = Globs::tree(&[pattern.to_owned()]);
        documents.push(globs.map_err(|error| about.problem(key, error))?);
    }
    Ok(documents)
}
