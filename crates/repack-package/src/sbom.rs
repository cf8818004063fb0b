//! A CycloneDX 1.6 bill of materials.

use serde_json::{Value, json};

use crate::{PackedFile, Provenance, SourceKind, SourceRecord};

pub(crate) const PATH: &str = "repack/sbom.cdx.json";

fn hashes(sha256: Option<&String>) -> Value {
    sha256
        .iter()
        .map(|hex| json!({ "alg": "SHA-256", "content": hex }))
        .collect()
}

fn source(index: usize, source: &SourceRecord) -> Value {
    let kind = if source.kind == SourceKind::Git {
        "vcs"
    } else {
        "distribution"
    };
    let mut component = json!({
        "type": "library",
        "bom-ref": format!("source-{index}"),
        "name": source.name,
        "hashes": hashes(source.sha256.as_ref()),
        "externalReferences": source.urls.iter().map(|url| json!({ "type": kind, "url": url })).collect::<Value>(),
    });
    if let Some(version) = &source.version {
        component["version"] = version.as_str().into();
    }
    if let (SourceKind::Wheel, Some(version)) = (source.kind, &source.version) {
        component["purl"] = format!(
            "pkg:pypi/{}@{}",
            source.name.to_lowercase().replace('_', "-"),
            escape(version)
        )
        .into();
    }
    component
}

/// Versions and build strings hold no other characters that a package URL reserves.
fn escape(text: &str) -> String {
    text.replace('+', "%2B").replace('!', "%21")
}

pub(crate) fn describe(index: &Value, provenance: &Provenance, files: &[PackedFile]) -> Value {
    let field = |key: &str| index[key].as_str().unwrap_or_default();
    let purl = format!(
        "pkg:conda/{}@{}?build={}&subdir={}&type=conda",
        field("name"),
        escape(field("version")),
        escape(field("build")),
        field("subdir")
    );
    let file = |file: &PackedFile| {
        let origin = provenance.files.get(&file.path)?;
        let properties = [json!({ "name": "repack:status", "value": origin.status })];
        Some(
            json!({ "type": "file", "bom-ref": format!("file:{}", file.path), "name": file.path, "hashes": hashes(Some(&file.sha256)), "properties": properties }),
        )
    };
    let depends = index["depends"].as_array().into_iter().flatten();
    json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "tools": { "components": [{ "type": "application", "name": "repack", "version": env!("CARGO_PKG_VERSION") }] },
            "component": {
                "type": "library",
                "bom-ref": purl,
                "purl": purl,
                "name": field("name"),
                "version": field("version"),
                "licenses": index["license"].as_str().iter().map(|name| json!({ "license": { "name": name } })).collect::<Value>(),
                "pedigree": { "ancestors": provenance.lock.sources.iter().enumerate().map(|(index, record)| source(index, record)).collect::<Value>() },
                "properties": depends.map(|spec| json!({ "name": "conda:depends", "value": spec })).collect::<Value>(),
            },
        },
        "components": files.iter().filter_map(file).collect::<Value>(),
    })
}
