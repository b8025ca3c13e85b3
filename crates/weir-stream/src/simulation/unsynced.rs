//! What a failed sync leaves can be read, and is not durable. Nothing may be built on it, by this process or the next.

use weir_core::{Context, Result};

use super::disk::{Fault, SimulatedDisk};
use super::model::Kind;
use super::platter::Image;
use super::workload::{Action, Workload};
use super::world::{Expected, World};

const KIND: Kind = Kind::Readings;

/// Fails one sync, goes on, and then loses all that is not synced. False if there are not that many syncs.
async fn fail_sync(fault: Fault, number: u32) -> Result<bool> {
    let disk = SimulatedDisk::holding(&Image::new(), number.into()).context("making a disk")?;
    disk.state.lock().fault = Some((fault, number));
    let restart = async |expected: Expected| {
        disk.state.lock().struck = None;
        World::open(&disk, &expected).await
    };
    let mut world = match World::open(&disk, &Expected::nothing()).await {
        Ok(world) => world,
        Err(_) if fault == Fault::FailSync => return Ok(true),
        Err(_) => restart(Expected::nothing()).await?,
    };
    let push = Action::Push(vec![Workload::new(0).request(KIND, [0; 3])]);
    for action in [push, Action::Flush, Action::Tidy(KIND)] {
        let has_failed = world.act(&action).await.is_err();
        let restarts = has_failed && (fault == Fault::StopInSync || world.has_failed());
        if restarts {
            let expected = world.expected.clone();
            drop(world);
            world = restart(expected).await?;
        }
        world.check().await?;
        match action {
            Action::Flush | Action::Tidy(_) if restarts => world.act(&action).await?,
            // Vacuum must spare the files of a manifest that may be the stored one.
            Action::Flush if has_failed => world.act(&Action::Tidy(KIND)).await?,
            _ => {}
        }
        if disk.state.lock().fault.is_none() {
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
    for fault in [Fault::StopInSync, Fault::FailSync] {
        let mut number = 0;
        while fail_sync(fault, number).await.unwrap_or_else(|error| panic!("{fault:?} at sync {number}: {error}")) {
            number += 1;
        }
        assert!(number > 25, "only {number} syncs");
    }
}
