//! The log and the table commit under faults, against a model. `docs/operations.md` says how to run more seeds.

mod disk;
mod model;
mod platter;
mod unsynced;
mod workload;
mod world;

use std::ops::Range;
use std::path::Path;

use futures::TryStreamExt;
use rand::prelude::*;
use weir_core::{Context, ErrorKind, Result};

use self::disk::{Fault, SimulatedDisk, SyncKind};
use self::model::Kind;
use self::platter::Image;
use self::workload::{Action, Workload};
use self::world::{Expected, World};

const ACTIONS: usize = 40;

/// `WEIR_SIMULATION_SEEDS` is a count, or a range such as `17..18`.
fn seeds(usual: u64) -> Range<u64> {
    let Ok(text) = std::env::var("WEIR_SIMULATION_SEEDS") else { return 0..usual };
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    first.parse().unwrap()..end.parse().unwrap()
}

/// One life of a data folder, through any number of crashes.
struct Run {
    disk: SimulatedDisk,
    workload: Workload,
    ignored: Option<SyncKind>,
}

impl Run {
    async fn start(seed: u64, ignored: Option<SyncKind>) -> Result<(Self, World)> {
        let disk = SimulatedDisk::holding(&Image::new(), seed).context("making a disk")?;
        disk.state.lock().ignored = ignored;
        let mut run = Self { disk, workload: Workload::new(seed), ignored };
        run.recover(Expected::nothing()).await.map(|world| (run, world))
    }

    fn arm(&mut self, chance: f64, most_steps: u32) {
        let random = &mut self.workload.random;
        let (fault, most_steps) =
            [(Fault::Stop, most_steps), (Fault::FailSync, most_steps / 3)][random.random_range(0..2)];
        self.disk.state.lock().fault =
            random.random_bool(chance).then_some((fault, random.random_range(0..=most_steps)));
    }

    fn disarm(&self) -> Option<Fault> {
        let mut state = self.disk.state.lock();
        state.fault = None;
        state.struck.take()
    }

    /// Half the time only the process has died, and what it had not synced is still at risk.
    fn perhaps_lose_power(&mut self) -> Result<()> {
        if self.workload.random.random() {
            let image = self.disk.state.lock().after_power_loss();
            self.disk = SimulatedDisk::holding(&image, self.workload.random.random()).context("making a disk")?;
            self.disk.state.lock().ignored = self.ignored;
        }
        Ok(())
    }

    /// Faults strike recovery too.
    async fn recover(&mut self, expected: Expected) -> Result<World> {
        self.disk.state.lock().free_bytes = SimulatedDisk::ROOMY;
        loop {
            self.arm(0.5, 20);
            match (World::open(&self.disk, &expected).await, self.disarm()) {
                (Ok(mut world), _) => return world.check().await.map(|()| world),
                (Err(error), None) => return Err(error.within("recovery")),
                (Err(_), Some(_)) => self.perhaps_lose_power()?,
            }
        }
    }

    async fn act_with_faults(&mut self, mut world: World, action: &Action) -> Result<World> {
        self.arm(0.4, if matches!(action, Action::Flush | Action::Tidy(_) | Action::Change(_)) { 24 } else { 6 });
        let (outcome, struck) = (world.act(action).await, self.disarm());
        match outcome {
            Err(error) if struck.is_none() && error.kind != ErrorKind::DiskFull => return Err(error),
            _ if struck == Some(Fault::Stop) || world.has_failed() => {
                let expected = world.expected.clone();
                drop(world);
                self.perhaps_lose_power()?;
                world = self.recover(expected).await?;
            }
            _ => world.check().await?,
        }
        // Whatever has just been seen or acknowledged must outlast a loss of power at this moment.
        let image = self.disk.state.lock().after_power_loss();
        let published = if let Action::Tidy(kind) = action { std::slice::from_ref(kind) } else { &[] };
        World::check_image(&image, &world.expected, published).await.map(|()| world)
    }

    /// Loses power before each step that the disk has recorded, on a copy.
    async fn check_each_step(&self, expected: &Expected, published: &[Kind]) -> Result<Vec<String>> {
        let mut images = self.disk.state.lock().images.replace(Vec::new()).unwrap_or_default();
        let steps = images.iter().map(|(step, _)| step.clone()).collect();
        images.dedup_by(|(_, a), (_, b)| a == b);
        for (step, image) in images {
            let checked = World::check_image(&image, expected, published).await;
            checked.map_err(|error| error.within(format_args!("before `{step}`")))?;
        }
        Ok(steps)
    }
}

async fn wander(seed: u64, ignored: Option<SyncKind>) -> Result<()> {
    let (mut run, mut world) = Run::start(seed, ignored).await?;
    for number in 0..ACTIONS {
        match run.workload.random.random_range(0..12) {
            0 => run.disk.state.lock().free_bytes = run.workload.random.random_range(0..20_000),
            1..5 => run.disk.state.lock().free_bytes = SimulatedDisk::ROOMY,
            _ => {}
        }
        let action = run.workload.action(world.expected.versions);
        let acted = run.act_with_faults(world, &action).await;
        world = acted.map_err(|error| error.within(format_args!("action {number}, {action:?}")))?;
    }
    let image = run.disk.state.lock().after_power_loss();
    World::check_image(&image, &world.expected, &Kind::ALL).await
}

async fn lose_power_at_each_step(seed: u64) -> Result<Vec<String>> {
    let (mut run, mut world) = Run::start(seed, None).await?;
    let kind = [Kind::Devices, Kind::Readings, Kind::Events][seed as usize % 3];
    let mut push = || Action::Push(vec![run.workload.request(kind, [0; 3])]);
    // One file short of a merge, with the first few published.
    for files in 1..8 {
        for action in [push(), Action::Flush].into_iter().chain((files == 3).then_some(Action::Tidy(kind))) {
            world.act(&action).await?;
        }
    }
    let mut script = vec![push(), push(), push(), Action::Flush, Action::Tidy(kind), push(), Action::Change(kind)];
    script.extend([Action::Replay(kind), Action::Retract(kind, run.workload.known_id(kind))]);

    let mut steps = Vec::new();
    run.disk.state.lock().images = Some(Vec::new());
    for action in script {
        let before = world.expected.clone();
        world.act(&action).await?;
        let mut either = world.expected.clone();
        either.models.iter_mut().zip(before.models).for_each(|(models, earlier)| models.extend(earlier));
        let published = if matches!(action, Action::Tidy(_)) { &[kind][..] } else { &[] };
        steps.extend(run.check_each_step(&either, published).await?);
    }

    // The process dies between a commit's write and its sync, and then power fails during recovery.
    let last = Action::Push(vec![run.workload.request(kind, [1; 3])]);
    run.disk.state.lock().fault = Some((Fault::FailSync, 0));
    assert!(world.act(&last).await.is_err());
    let expected = world.expected.clone();
    drop(world);
    World::open(&run.disk, &expected).await?;
    steps.extend(run.check_each_step(&expected, &[]).await?);
    Ok(steps)
}

#[tokio::test(flavor = "multi_thread")]
async fn faults_at_random_lose_and_double_nothing() {
    for seed in seeds(2) {
        wander(seed, None).await.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn power_may_fail_at_each_step() {
    for seed in seeds(1) {
        let steps = lose_power_at_each_step(seed).await.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let covered = [("allocate", ".log"), ("remove", ".log"), ("truncate", ".log"), ("remove", ".parquet")];
        for (verb, file) in covered.into_iter().chain([("rename", "manifest"), ("rename", "_delta_log")]) {
            assert!(steps.iter().any(|it| it.starts_with(verb) && it.contains(file)), "no `{verb}` of {file}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sync_that_is_left_out_is_caught() {
    for ignored in [SyncKind::LogFile, SyncKind::LogFolder, SyncKind::TableFile, SyncKind::TableFolder] {
        let error = wander(0, Some(ignored)).await.expect_err(&format!("{ignored:?} went unnoticed"));
        assert_eq!(error.kind, ErrorKind::Damaged, "{ignored:?}: {error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flush_that_does_not_fit_gives_its_room_back() {
    let (mut run, mut world) = Run::start(0, None).await.unwrap();
    world.act(&Action::Push(vec![run.workload.request(Kind::Events, [0; 3])])).await.unwrap();
    let mut refusals = 0;
    for room in (0..).step_by(500) {
        run.disk.state.lock().free_bytes = room;
        let Err(error) = world.act(&Action::Flush).await else { break };
        assert_eq!((error.kind, run.disk.state.lock().free_bytes), (ErrorKind::DiskFull, room));
        refusals += 1;
    }
    assert!(refusals > 0);
    world.check().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_with_no_room_to_follow_its_contract_is_read_and_catches_up() {
    let (mut run, mut world) = Run::start(0, None).await.unwrap();
    world.act(&Action::Push(vec![run.workload.request(Kind::Devices, [0; 3])])).await.unwrap();
    let mut expected = world.expected.clone();
    drop(world);
    expected.versions[Kind::Devices as usize] += 2;
    run.disk.state.lock().free_bytes = 0;
    let mut world = World::open(&run.disk, &expected).await.unwrap();
    world.check().await.unwrap();

    run.disk.state.lock().free_bytes = SimulatedDisk::ROOMY;
    let push = Action::Push(vec![run.workload.request(Kind::Devices, expected.versions)]);
    let refusal = world.act(&push).await.unwrap_err();
    assert!(refusal.kind == ErrorKind::DiskFull && refusal.message.contains("until it can follow"), "{refusal}");
    for action in [Action::Tidy(Kind::Devices), push] {
        world.act(&action).await.unwrap();
    }
    world.check().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_outlasts_the_vacuum_of_its_files() {
    let (mut run, mut world) = Run::start(0, None).await.unwrap();
    let mut push = || Action::Push(Kind::ALL.map(|kind| run.workload.request(kind, [0; 3])).into());
    for action in [push(), Action::Flush, push()] {
        world.act(&action).await.unwrap();
    }
    let (expected, files) = (world.expected.clone(), world.streams.files_to_back_up(world.streams.all()));
    for action in [push(), Action::Change(Kind::Devices), Action::Tidy(Kind::Devices)] {
        world.act(&action).await.unwrap();
    }
    let mut image = Image::new();
    for (name, bytes) in files.try_collect::<Vec<_>>().await.unwrap() {
        image.extend(Path::new(&name).ancestors().map(|folder| (folder.to_owned(), None)));
        image.insert(name.into(), Some(bytes.to_vec().into()));
    }
    image.remove(Path::new(""));
    World::check_image(&image, &expected, &[]).await.unwrap();
}
