//! Commands that install with conda, micromamba and pixi.

use super::Sandbox;
use super::tools::tool;

pub const CLIENTS: [&str; 3] = ["conda", "micromamba", "pixi"];

/// A command that installs `name` from `channel` alone, or from several with spaces between them, into `folder/.pixi/envs/default`.
pub fn install(sandbox: &Sandbox, client: &str, channel: &str, name: &str, folder: &str) -> String {
    install_spec(sandbox, client, channel, name, "*", folder)
}

/// Like [`install`], for a build string that matches `build`.
pub fn install_spec(
    sandbox: &Sandbox,
    client: &str,
    channel: &str,
    name: &str,
    build: &str,
    folder: &str,
) -> String {
    let program = tool(client);
    if client != "pixi" {
        let spec = if build == "*" {
            name.to_owned()
        } else {
            format!("'{name}=*={build}'")
        };
        let channel = channel.replace(' ', " -c ");
        let cache = format!("CONDA_PKGS_DIRS=$PWD/cache-{client} MAMBA_ROOT_PREFIX=$PWD/mamba");
        return format!(
            "{cache} {program} create -qy -p $PWD/{folder}/.pixi/envs/default --override-channels -c {channel} {spec}"
        );
    }
    let channel = channel.replace(' ', "', '");
    sandbox.write(
        &format!("{folder}/pixi.toml"),
        format!("[workspace]\nchannels = ['{channel}']\nplatforms = ['linux-64']\n[dependencies]\n{name} = {{ version = '*', build = '{build}' }}\n"),
    );
    format!("{program} install --manifest-path {folder}/pixi.toml")
}
