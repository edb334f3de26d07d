use std::sync::Arc;

use pilum_core::Result;
use pilum_planner::{Param, Params};
use pilum_table::FragmentId;

use super::{Editor, Edits, RowChange, scan};
use crate::Dataset;
use crate::staging::Staging;
use crate::version::Version;

impl Dataset {
    /// Deletes the rows for which an SQL condition is true, and returns how many they were. No data is rewritten.
    pub async fn delete(&mut self, filter: &str) -> Result<u64> {
        self.delete_with(filter, Vec::<(String, Param)>::new()).await
    }

    /// As [`Self::delete`], with the values of `$name` placeholders.
    pub async fn delete_with(
        &mut self,
        filter: &str,
        params: impl IntoIterator<Item = (impl Into<String>, impl Into<Param>)>,
    ) -> Result<u64> {
        let params = params.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Ok(RowChange::run(Delete { filter, params }, self).await?.deleted)
    }
}

struct Delete<'a> {
    filter: &'a str,
    params: Params,
}

impl Editor for Delete<'_> {
    const NAME: &'static str = "delete";

    async fn edit(
        &self,
        staging: &Staging,
        version: &Arc<Version>,
        only: Option<&[FragmentId]>,
        edits: &mut Edits,
    ) -> Result<bool> {
        let rows = scan(version, only).filter(self.filter).params(&self.params).matches().await?;
        edits.stats.deleted += edits.delete(staging, version, rows).await?;
        Ok(true)
    }
}
