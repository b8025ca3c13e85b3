//! What a failed sync leaves can be read, and is not durable. Nothing may be built on it, by this process or the next.
//!
//! A process that is killed just before a sync leaves the same.

use weir_core::{Context, Result};

use super::disk::{Fault, SimulatedDisk};
use super::model::Kind;
use super::platter::Image;
use super::workload::{Action, Workload};
use super::world::{Expected, World};

const KIND: Kind = Kind::Readings;

/// Fails one sync, goes on, and then loses all that is not synced. False if there are not that many syncs.
async fn fail_sync(number: u32, restarts: bool) -> Result<bool> {
    let disk = SimulatedDisk::holding(&Image::new(), number.into()).context("making a disk")?;
    disk.state.lock().fault = Some((Fault::FailSync, number));
    let mut world = match World::open(&disk, &Expected::nothing()).await {
        Ok(world) => world,
        Err(_) if !restarts => return Ok(true),
        Err(_) => World::open(&disk, &Expected::nothing()).await?,
    };
    let push = Action::Push(vec![Workload::new(0).request(KIND, [0; 3])]);
    for action in [push, Action::Flush, Action::Tidy(KIND)] {
        let has_failed = world.act(&action).await.is_err();
        if has_failed && (restarts || world.has_failed()) {
            let expected = world.expected.clone();
            drop(world);
            world = World::open(&disk, &expected).await?;
        }
        world.check().await?;
        match action {
            Action::Flush | Action::Tidy(_) if has_failed && restarts => world.act(&action).await?,
            // Vacuum must spare the files of a manifest that may be the stored one.
            Action::Flush if has_failed => world.act(&Action::Tidy(KIND)).await?,
            _ => {}
        }
        if disk.state.lock().struck.is_some() && (has_failed || matches!(action, Action::Flush)) {
            let published = if matches!(action, Action::Tidy(_)) { &[KIND][..] } else { &[] };
            for image in [false, true].map(|keeps_unsynced| disk.state.lock().extreme_power_loss(keeps_unsynced)) {
                World::check_image(&image, &world.expected, published).await?;
            }
            return Ok(true);
        }
    }
    Ok(false)
}

#[tokio::test(flavor = "multi_thread")]
async fn each_sync_may_fail() {
    for restarts in [true, false] {
        let mut number = 0;
        while fail_sync(number, restarts).await.unwrap_or_else(|error| panic!("sync {number}, {restarts}: {error}")) {
            number += 1;
        }
        assert!(number > 25, "only {number} syncs");
    }
}
