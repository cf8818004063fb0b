//! The paths in other packages, whether published or only staged.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use rattler_conda_types::RepoDataRecord;
use repack_env::PackageInfo;
use url::Url;

use crate::error::Result;
use crate::task::Task;

pub(crate) struct PackageFiles<'a> {
    info: &'a PackageInfo,
    /// The folder for the job's own packages, whose files may not have been written yet.
    unpublished: Option<&'a Path>,
    staged: BTreeMap<Url, Arc<[String]>>,
}

impl<'a> PackageFiles<'a> {
    pub fn new(info: &'a PackageInfo, unpublished: Option<&'a Path>) -> Self {
        Self {
            info,
            unpublished,
            staged: BTreeMap::new(),
        }
    }

    pub fn add_staged(&mut self, record: &RepoDataRecord, paths: Arc<[String]>) {
        self.staged.insert(record.url.clone(), paths);
    }

    /// Each record with its paths. A sibling that is staged later is left out.
    pub fn of<'r>(
        &self,
        records: impl IntoIterator<Item = &'r RepoDataRecord>,
        task: &Task,
    ) -> Result<Vec<(&'r RepoDataRecord, Vec<String>)>> {
        let read = async |record: &'r RepoDataRecord| -> Result<_> {
            let paths = match self.staged.get(&record.url) {
                Some(paths) => Some(paths.to_vec()),
                None if self.is_unpublished(record) => None,
                None => Some(self.info.files_of(record).await?),
            };
            Ok(paths.map(|paths| (record, paths)))
        };
        let lists = task.wait(futures::future::try_join_all(records.into_iter().map(read)))?;
        Ok(lists.into_iter().flatten().collect())
    }

    fn is_unpublished(&self, record: &RepoDataRecord) -> bool {
        let path = record.url.to_file_path().ok();
        path.zip(self.unpublished)
            .is_some_and(|(path, folder)| path.starts_with(folder))
    }
}
