//! Removes the stretches whose rows are all older than the contract's `retention`.

use weir_core::Result;
use weir_store::log::Lane;
use weir_store::table::{Live, Manifest, positions_of};

use crate::Snapshot;
use crate::age::Newest;

impl Snapshot {
    /// Takes what has expired out of `manifest`. In an upsert stream, a stretch's live file takes the place of its history.
    pub(crate) async fn expire(&self, manifest: &mut Manifest, newest: &mut Newest) -> Result<()> {
        let Some(retention) = self.definition.gate.object.settings.retention else { return Ok(()) };
        let (ends, is_upsert) = (manifest.ends(Lane::Records), self.shape.layout.is_upsert);
        let lane = &mut manifest.lanes[Lane::Records as usize];
        for mut stretch in std::mem::take(&mut lane.stretches) {
            let may_expire = !(is_upsert && stretch.live == Live::All) && self.table.can_read(&stretch.history);
            if may_expire && self.is_older(&stretch, retention, newest).await? {
                lane.ends_at_expiry.clone_from(&ends);
                let Some(current) = stretch.live_file().filter(|_| is_upsert) else {
                    positions_of(&stretch.offsets).for_each(|positions| _ = lane.dead.insert_range(positions));
                    lane.dead.optimize();
                    continue;
                };
                (stretch.history, stretch.live) = (current.clone(), Live::All);
            }
            lane.stretches.push(stretch);
        }
        Ok(())
    }
}
