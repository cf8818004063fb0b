//! `repack new`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use rattler_conda_types::Subdir;

use repack_error::Hinted;
use repack_scaffold::{Archive, Draft, Identity, Manifest};
use repack_source::{Fetched, Placement, RetryPolicy, Wheel};

use crate::catalog::{KNOWN_LIBRARIES, LOCAL_FOLDER};
use crate::context::{Context, Network, Session};
use crate::{machine, output};

const MAX_MANIFEST_BYTES: u64 = 16 << 20;
/// The Python that a recipe's wheel is chosen for unless its variants name another.
const PYTHON: &str = "3.12";

#[derive(clap::Args)]
pub struct Args {
    /// A redistrib_*.json, wheel, deb, rpm or tarball, as a file or a URL; or a wheel as PROJECT[==VERSION]
    source: String,
    /// The manifest's component
    #[arg(long)]
    component: Option<String>,
    /// The package's name [default: from the source]
    #[arg(long)]
    name: Option<String>,
    /// The version, for an archive whose name has none
    #[arg(long)]
    version: Option<String>,
    /// Where the manifest's archives are [default: beside a manifest's URL, or at NVIDIA]
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The recipe's folder [default: recipes/NAME]
    #[arg(short = 'o', long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
    /// The platform of a wheel that is named by its project [default: this machine's]
    #[arg(long, value_name = "SUBDIR")]
    target_platform: Option<Subdir>,
    #[command(flatten)]
    network: Network,
}

/// What the user pointed `new` or `update` at.
pub enum Input {
    Manifest(Manifest),
    File {
        file: Fetched,
        /// How a recipe names it.
        location: String,
    },
    Project(Identity),
}

impl Input {
    pub fn read(source: &str, session: &Session) -> Result<Self> {
        let is_local = Path::new(source).is_file();
        if !is_local && !source.contains(':') {
            return Self::project(source);
        }
        let location = if is_local {
            std::path::absolute(source)?.display().to_string()
        } else {
            source.to_owned()
        };
        // The user chose this file, and its hash is what the recipe will pin, so it needs no checksum.
        let mut downloads = session.services.downloads.clone();
        downloads.fetcher.allow_unverified = true;
        let file = downloads.file(std::slice::from_ref(&location), &[], &session.task)?;
        if !file.name.ends_with(".json") {
            let location = if is_local {
                location
            } else {
                repack_http::public_url(source)
            };
            return Ok(Self::File { file, location });
        } else if fs_err::metadata(&file.path)?.len() > MAX_MANIFEST_BYTES {
            bail!("{source} is over the limit of 16 MiB for a manifest");
        }
        Ok(Self::Manifest(Manifest::parse(
            &fs_err::read(&file.path)?,
            source,
        )?))
    }

    fn project(source: &str) -> Result<Self> {
        let (project, version) = source.split_once("==").unwrap_or((source, ""));
        if project.contains(['/', '.']) {
            bail!(Hinted::new(
                format!("{source} does not exist"),
                "give a file, a URL, or a wheel as PROJECT==VERSION"
            ));
        }
        Ok(Self::Project(Identity {
            name: project.to_lowercase().replace('_', "-"),
            version: version.to_owned(),
        }))
    }
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let session = context.session(&args.network, None)?;
    let draft = match Input::read(&args.source, &session)? {
        Input::Manifest(manifest) => from_manifest(&args, &manifest)?,
        Input::File { file, location } => from_archive(
            &args,
            &file,
            Identity::of(&file.name),
            Some(&location),
            &session,
        )?,
        Input::Project(project) => from_project(&args, project, &session)?,
    };
    let folder = args
        .output_dir
        .unwrap_or(Path::new(LOCAL_FOLDER).join(&draft.name));
    write(&draft, &folder)?;
    for note in &draft.notes {
        session.task.notice(note);
    }
    output::message(format!(
        "Build it with: repack build {}",
        shlex::try_quote(&folder.to_string_lossy())?
    ));
    Ok(output::data(folder.display())?)
}

/// Overwrites nothing, and puts no recipe beside one in the other format.
fn write(draft: &Draft, folder: &Path) -> Result<()> {
    let paths = draft.files.iter().map(|(name, _)| folder.join(name));
    if let Some(existing) = paths
        .chain(repack_recipe::find_recipe(folder))
        .find(|path| path.exists())
    {
        let hint = "move it to the new release with `repack update`, or choose another folder with --output-dir";
        bail!(Hinted::new(format!("{} exists", existing.display()), hint));
    }
    fs_err::create_dir_all(folder)?;
    for (name, text) in &draft.files {
        fs_err::write(folder.join(name), text)?;
    }
    Ok(())
}

fn from_manifest(args: &Args, manifest: &Manifest) -> Result<Draft> {
    let url_parts = args
        .source
        .rsplit_once('/')
        .filter(|_| args.source.contains("://"));
    let beside_manifest = url_parts.map(|(folder, _)| repack_http::public_url(folder));
    let base_url = args
        .base_url
        .clone()
        .or(beside_manifest)
        .or(manifest.base_url());
    let base_url = base_url
        .ok_or_else(|| Hinted::new("the manifest does not name its product", "pass --base-url"))?;
    Ok(manifest.draft(args.component.as_deref(), &base_url, args.name.as_deref())?)
}

fn from_project(args: &Args, project: Identity, session: &Session) -> Result<Draft> {
    let downloads = &session.services.downloads;
    let platform = args
        .target_platform
        .or(Subdir::current())
        .unwrap_or(Subdir::NoArch);
    let wanted = Wheel {
        project: &project.name,
        version: &project.version,
        sha256: "",
        platform: platform.as_str(),
        python: PYTHON,
        retry_policy: RetryPolicy::Retry,
    };
    let offer = downloads.look_up_wheel(wanted, &session.task)?;
    let offered = Wheel {
        version: &offer.version,
        sha256: &offer.sha256,
        ..wanted
    };
    let file = downloads.wheel(offered, &session.task)?;
    from_archive(
        args,
        &file,
        Identity {
            version: offer.version,
            ..project
        },
        None,
        session,
    )
}

fn from_archive(
    args: &Args,
    file: &Fetched,
    mut identity: Identity,
    location: Option<&str>,
    session: &Session,
) -> Result<Draft> {
    identity.version = args.version.clone().unwrap_or(identity.version);
    let scratch = session.services.scratch.folder("new")?;
    let unpacked = &scratch.path().join("files");
    let placement = Placement {
        destination: unpacked,
        name: &file.name,
        unpack: true,
        hoist: true,
        threads: machine::cores().get(),
    };
    repack_source::place_file(
        file,
        placement,
        &session.task.begin("unpack", &file.name).progress(),
    )?;
    let archive = Archive {
        identity: &identity,
        unpacked,
        location,
        sha256: &file.sha256,
        known_libraries: KNOWN_LIBRARIES,
    };
    Ok(archive.draft(args.name.as_deref())?)
}
