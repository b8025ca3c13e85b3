//! Tests that need the corpus of public files, Python, or other servers. `scripts/test-outside` runs them.

mod archive;
mod capture;
mod console;
mod delta;
mod exports;
mod full_disk;
mod harbour;
mod kafka;
mod lineage;
mod ngsi;
mod notices;
mod odcs;
mod outside_readers;
mod plant;
mod postgres;
mod real_files;
mod relay;
mod s3;
mod senders;
mod sensors;
mod sources;
#[path = "../support/mod.rs"]
mod support;
mod wire;
mod written_elsewhere;

use std::path::PathBuf;

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run these tests with scripts/test-outside"))
}

fn in_repository(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// The folder that a client is installed in.
fn installed(installer: &str, client: &str) -> String {
    let mut command = std::process::Command::new(in_repository("scripts").join(installer));
    support::run(command.arg(client), b"").expect(0).out.trim().to_owned()
}

fn corpus(name: &str) -> PathBuf {
    let path = PathBuf::from(setting("WEIR_CORPUS")).join(name);
    assert!(path.exists(), "the corpus has no {}", path.display());
    path
}

/// Runs a script with the Python that has the outside readers, and gives what it printed as JSON.
fn python(script: &str, arguments: &[&str]) -> serde_json::Value {
    let mut command = std::process::Command::new(setting("WEIR_PYTHON"));
    support::run(command.arg("-").args(arguments), script.as_bytes()).expect(0).json()
}

/// Runs a script that writes files, in the project's folder.
fn write_with_python(project: &support::Project, script: &str) {
    // Arrow's threads can abort the interpreter as it shuts down.
    let script = format!("import os, sys\nos.chdir(sys.argv[1])\n{script}\nprint('null', flush=True)\nos._exit(0)");
    python(&script, &[project.path("").to_str().unwrap()]);
}
