//! `repack export`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use repack_error::Hinted;

use crate::catalog::{self, LOCAL_FOLDER};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A recipe of the catalog
    name: String,
    /// The recipe's folder [default: recipes/NAME]
    #[arg(short = 'o', long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let recipe = catalog::built_in(&args.name)?;
    let folder = args
        .output_dir
        .unwrap_or(Path::new(LOCAL_FOLDER).join(&args.name));
    fs_err::create_dir_all(&folder)?;
    if fs_err::read_dir(&folder)?.next().is_some() {
        bail!(Hinted::new(
            format!("{} exists", folder.display()),
            "move it away, or choose another folder with --output-dir"
        ));
    }
    for file in recipe.files() {
        let name = file.path().file_name().unwrap_or_default();
        fs_err::write(folder.join(name), file.contents())?;
    }
    Ok(output::data(folder.display())?)
}
