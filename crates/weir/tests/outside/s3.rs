//! Objects and Delta tables in a real S3 server, SeaweedFS.

use crate::delta::{WRITE_TRIPS, good_rows, trips, trips_contract};
use crate::support::*;
use crate::{setting, write_with_python};

/// Copies all that is under the project's folder `from` to `bucket/prefix`.
fn upload(project: &Project, from: &str, to: &str) {
    let script = format!(
        "import pathlib, pyarrow.fs
s3 = pyarrow.fs.S3FileSystem(endpoint_override=os.environ['WEIR_S3_ENDPOINT'], region='us-east-1',
    access_key=os.environ['WEIR_S3_KEY'], secret_key=os.environ['WEIR_S3_SECRET'])
for file in filter(pathlib.Path.is_file, pathlib.Path('{from}').rglob('*')):
    with s3.open_output_stream('{to}/' + str(file.relative_to('{from}')), compression=None) as out:
        out.write(file.read_bytes())"
    );
    // Or else the AWS library asks the instance metadata address for a region.
    write_with_python(project, &format!("os.environ['AWS_EC2_METADATA_DISABLED'] = 'true'\n{script}"));
}

fn signed(project: &Project, arguments: &[&str], secret: &str) -> Ran {
    let mut command = project.command(arguments);
    command.env("AWS_ENDPOINT_URL", setting("WEIR_S3_ENDPOINT")).env("AWS_ACCESS_KEY_ID", setting("WEIR_S3_KEY"));
    run(command.env("AWS_SECRET_ACCESS_KEY", secret), b"")
}

#[test]
fn objects_are_named_by_key_glob_or_folder() {
    let project = Project::serving(&[&contract("ids", "1.0.0", "", &["{name: id, logicalType: integer}"])]);
    project.write("up/a #1.csv", "id\n1\n");
    project.write("up/b.csv", format!("id\n{}", "2\n".repeat(20_000)));
    project.write("up/old/c.jsonl.zst", zstd::encode_all(&b"{\"id\": 3}\n{\"id\": 4}"[..], 1).unwrap());
    project.write("up/_manifest", "not\ndata\n");
    upload(&project, "up", "private/ids");
    let secret = setting("WEIR_S3_SECRET");
    let check = |key: &str, secret: &str| {
        signed(&project, &["check", "c0.odcs.yaml", &format!("s3://{key}"), "--format", "json"], secret)
    };
    for (key, rows) in [("a #1.csv", 1), ("*.csv", 20_001), ("**/*.zst", 2), ("old", 2), ("", 20_003)] {
        assert_eq!(check(&format!("private/ids/{key}"), &secret).expect(0).json()["rows"], rows, "{key}");
    }
    check("private/ids/*.json", &secret).expect(2).says("s3://private/ids/*.json: there is no such object");
    check("private/ids/b.csv", "mistaken").expect(2).says("access is denied").hides("mistaken");
    check("private/ids/*.csv", "mistaken").expect(2).says("access is denied");
    check("private/ids/b.csv", "").expect(2).says("only one of");
    check("me:hush@private/ids/b.csv", &secret).expect(2).says("AWS_ACCESS_KEY_ID").hides("hush");

    signed(&project, &["push", "ids", "s3://private/ids/"], &secret).expect(0);
    assert_eq!(project.count("ids"), 20_003);
}

#[test]
fn a_server_is_read_unsigned_when_there_are_no_credentials() {
    let project = Project::new();
    write_with_python(&project, WRITE_TRIPS);
    let check = |bucket: &str| {
        upload(&project, "lake", &format!("{bucket}/my lake"));
        let server = format!(
            "{{server: s, type: s3, endpointUrl: '${{STORE}}', location: 's3://{bucket}/my lake/{{model}}', format: delta}}"
        );
        project.write("c.yaml", format!("{}servers: [{server}]", trips_contract()));
        project.check_with("c.yaml --good-rows good.jsonl", &[("STORE", &setting("WEIR_S3_ENDPOINT"))])
    };
    check("public").expect(0);
    assert_eq!(good_rows(&project), trips());
    check("private").expect(2).says("the request was unsigned");
    signed(&project, &["check", "c.yaml", "s3://private/my lake/trips/"], &setting("WEIR_S3_SECRET"))
        .expect(0)
        .says("2 rows");
}
