//! Real clients, peers and servers, installed from conda-forge on first need.

use std::path::{Path, PathBuf};

use rattler_conda_types::Subdir;
use repack_env::{Environments, Links, Solve};

pub fn cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache")
}

pub fn with_conda_forge<T>(work: impl AsyncFnOnce(&Environments) -> T) -> T {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let client = repack_http::client(false).unwrap().build();
        work(&Environments::new(client, &cache(), &["conda-forge".into()], None, false).unwrap())
            .await
    })
}

/// The path of the program `name`.
pub fn tool(name: &str) -> String {
    let (folder, specs) = match name {
        "conda" | "conda-index" => ("conda", vec!["conda", "conda-index"]),
        "minio" => (name, vec!["minio-server >=2025"]),
        _ => (name, vec![name]),
    };
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join("tools")
        .join(folder);
    std::fs::create_dir_all(&prefix).unwrap();
    let lock = std::fs::File::create(prefix.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !prefix.join(".complete").exists() {
        let (specs, platform) = (
            Vec::from_iter(specs.iter().map(|spec| spec.to_string())),
            Subdir::Linux64,
        );
        with_conda_forge(async |environments| {
            let records = environments
                .solve(Solve {
                    specs: &specs,
                    platform,
                    fresh: &[],
                    for_any_machine: false,
                })
                .await
                .unwrap();
            environments
                .install(&prefix, &records, platform, Links::Shared, &prefix)
                .await
                .unwrap();
        });
        std::fs::write(prefix.join(".complete"), "").unwrap();
    }
    match name {
        "conda-index" => format!("{}/bin/python -m conda_index", prefix.display()),
        _ => format!("{}/bin/{name}", prefix.display()),
    }
}
