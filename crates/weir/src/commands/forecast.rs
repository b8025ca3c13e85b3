use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::ipc::reader::StreamReader;
use clap::Args;
use reqwest::Method;
use serde_json::{Value, json};
use weir_contract::{Dimension, Object, Property, Type};
use weir_core::{Context, Error, Result, text};
use weir_engine::StreamDetail;
use weir_format::output::OutputFormat;
use weir_format::{Chunk, answers_to};
use weir_lineage::forecast::{self, Input, Join};
use weir_quality::Gate;
use weir_quality::check::Scores;
use weir_sql::quote_name;

use super::Status;
use super::infer::{Settled, data_of};
use super::status::percent;
use crate::client::Connection;
use crate::data::{DataFile, ReadAs};
use crate::datasets::matching;
use crate::project;
use crate::terminal::{self, Output};

type Chunks = Box<dyn Iterator<Item = Result<Chunk>> + Send>;

enum Origin {
    Files(Vec<DataFile>),
    Stream(Chunks),
}

/// Give the rows and scores of a join, without making it
#[derive(Args)]
#[command(after_help = "Example:\n  weir forecast readings.csv devices.csv --on device_id=id --join left")]
pub struct Forecast {
    /// Each is data as for `weir check`, perhaps as OBJECT=DATA, or else the name of a stream
    #[arg(required = true, num_args = 2.., value_name = "INPUT")]
    inputs: Vec<String>,
    /// The key's columns, with commas between. Where the inputs' names differ, give each: device_id=id
    #[arg(long, required = true, value_name = "KEY", value_delimiter = ',')]
    on: Vec<String>,
    /// inner, left or full
    #[arg(long, default_value = "inner")]
    join: Join,
    /// Hold data to this contract's object of its name [default: every cell must be there, and of its column's type]
    #[arg(long, value_name = "FILE")]
    contract: Vec<PathBuf>,
    /// With --join full, also show the estimates of Bonilla et al., which take keys to be unique
    #[arg(long)]
    estimates: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    settled: Settled,
    #[command(flatten)]
    read_as: ReadAs,
    #[command(flatten)]
    connection: Connection,
}

impl Forecast {
    pub fn run(self) -> Result<Status> {
        if self.estimates && self.join != Join::Full {
            return Err(Error::invalid("the estimates are for a full join").hint("add --join full"));
        }
        let contracts = self.contract.iter().map(|path| project::compile(path)).collect::<Result<Vec<_>>>()?;
        let gates: Vec<_> = contracts.iter().flat_map(|compiled| compiled.gates.clone()).collect();
        let mut opened = Vec::new();
        for (place, argument) in self.inputs.iter().enumerate() {
            let on: Vec<_> = self.on.iter().map(|part| self.column(part, place)).collect::<Result<_>>()?;
            opened.push((argument, on, self.open(argument, &gates)?));
        }
        let is_text = |part: usize| {
            let is_text = |it: &Property, name: &str| answers_to(it, name) && it.data_type == Type::String;
            opened.iter().any(|(_, on, (gate, _))| gate.object.properties.iter().any(|it| is_text(it, &on[part])))
        };
        let (are_texts, mut inputs) = (Vec::from_iter((0..self.on.len()).map(is_text)), Vec::new());
        for (argument, on, (mut gate, origin)) in opened {
            let chunks = match origin {
                Origin::Stream(chunks) => chunks,
                Origin::Files(files) if gates.iter().any(|own| Arc::ptr_eq(own, &gate)) => chunks_of(files, &gate),
                Origin::Files(files) => {
                    // A guess must not make `1.10` into `1.1`, where the other side has the key as text.
                    let (mut object, texts) = (gate.object.clone(), || on.iter().zip(&are_texts).filter(|it| *it.1));
                    for key in object.properties.iter_mut().filter(|it| texts().any(|(name, _)| answers_to(it, name))) {
                        (key.data_type, key.notation) = (Type::String, Default::default());
                    }
                    gate = gate_of(&object)?;
                    chunks_of(files, &gate)
                }
            };
            // An address may hold a password.
            let name = if argument.contains("://") { gate.object.name.clone() } else { argument.clone() };
            inputs.push(Input { name, gate, on, chunks });
        }
        let is_used = |gate: &Arc<Gate>| inputs.iter().any(|input| Arc::ptr_eq(&input.gate, gate));
        if let Some(unused) = contracts.iter().find(|compiled| !compiled.gates.iter().any(is_used)) {
            let objects: Vec<_> = unused.contract.objects.iter().map(|object| &object.name).collect();
            return Err(Error::invalid(format!(
                "no input is named after an object of {}",
                unused.contract.document.name
            ))
            .hint(format!("write OBJECT=DATA; the objects are {}", text::listed(&objects, 20))));
        }
        let mut forecast = forecast::forecast(inputs, self.join)?;
        forecast.estimates.take_if(|_| !self.estimates);
        let lines = lines(&forecast)?;
        self.output.show(&forecast, || lines).map(|()| Status::Passed)
    }

    fn column(&self, part: &str, input: usize) -> Result<String> {
        match &part.split('=').collect::<Vec<_>>()[..] {
            [same] => Ok(same.to_string()),
            each if each.len() == self.inputs.len() => Ok(each[input].to_owned()),
            _ => Err(Error::invalid(format!("`{part}` must have one name, or one for each input"))),
        }
    }

    fn open(&self, argument: &str, gates: &[Arc<Gate>]) -> Result<(Arc<Gate>, Origin)> {
        let objects: Vec<_> = gates.iter().map(|gate| &gate.object).collect();
        let (named, data) = matching::split_argument(argument, &objects)?;
        if named.is_none() && data != "-" && !Path::new(data).exists() && !data.contains(['.', '/', '*', '?', '[']) {
            return self.stream(data).map_err(|error| error.within(format_args!("`{data}` is no file")));
        }
        let files = self.read_as.files(data)?;
        let gate = match named.or_else(|| matching::object_of(&files.first()?.name, &objects, 0).ok()) {
            Some(place) => gates[place].clone(),
            None => self.plain_gate(&files)?,
        };
        Ok((gate, Origin::Files(files)))
    }

    /// Only the types are taken from a draft: its other rules were made to fit the data, so they would measure nothing.
    fn plain_gate(&self, files: &[DataFile]) -> Result<Arc<Gate>> {
        let draft = self.settled.quiet_draft(&data_of(files.to_vec(), None)?, None, &self.read_as)?;
        let Object { name, properties, settings, .. } = draft.contract.objects[0].clone();
        let plain = |it: Property| Property { required: true, unique: false, limits: Default::default(), ..it };
        let mut object = Object { name, properties: properties.into_iter().map(plain).collect(), ..Object::default() };
        object.settings.read = settings.read;
        gate_of(&object)
    }

    fn stream(&self, name: &str) -> Result<(Arc<Gate>, Origin)> {
        let client = self.connection.open()?;
        let detail: StreamDetail = client.get(&["streams", name])?;
        let gate = detail.gate()?;
        let columns: Vec<_> = gate.object.properties.iter().map(|property| quote_name(&property.name)).collect();
        let query = json!({"query": format!("select {} from {}", columns.join(", "), quote_name(&detail.name))});
        // It is asked for when its turn comes, so that the query's time does not run while others are read.
        let ask = move || {
            let request = client.request(Method::POST, &["sql"]).header("accept", OutputFormat::Arrow.media_type());
            StreamReader::try_new_buffered(client.send(request.json(&query))?, None).context(super::sql::CUT_SHORT)
        };
        let chunks = std::iter::once_with(ask).flat_map(|batches| match batches {
            Ok(batches) => Box::new(batches.map(|it| it.map(Chunk::from).context(super::sql::CUT_SHORT))) as Chunks,
            Err(error) => Box::new(std::iter::once(Err(error))),
        });
        Ok((gate, Origin::Stream(Box::new(chunks))))
    }
}

fn gate_of(object: &Object) -> Result<Arc<Gate>> {
    let mut faults = Vec::new();
    let gate = Gate::new(object, &mut faults).map(Arc::new);
    gate.ok_or_else(|| Error::invalid(faults.pop().map(|fault| fault.message).unwrap_or_default()))
}

fn chunks_of(files: Vec<DataFile>, gate: &Arc<Gate>) -> Chunks {
    let gate = gate.clone();
    Box::new(files.into_iter().flat_map(move |file| match file.open(&gate.decoder) {
        // The file may be a copy, which lasts as long as its name.
        Ok(source) => Box::new(source.inspect(move |_| _ = &file)) as Chunks,
        Err(error) => Box::new(std::iter::once(Err(error))),
    }))
}

fn row(name: &str, rows: String, scores: &Scores) -> Value {
    let mut row = json!({"": name, "rows": rows});
    scores.iter().for_each(|(dimension, score)| row[dimension.name()] = json!(score.map(percent)));
    row
}

pub fn lines(forecast: &forecast::Forecast) -> Result<Vec<String>> {
    let count = u64::try_from(forecast.rows).map_or_else(|_| forecast.rows.to_string(), text::grouped);
    let mut rows: Vec<_> = forecast.inputs.iter().map(|it| row(&it.name, text::grouped(it.rows), &it.scores)).collect();
    rows.push(row(&format!("the {} join", forecast.join.name()), count, &forecast.scores));
    rows.extend(forecast.estimates.iter().map(|scores| row("estimated", String::new(), scores)));
    let table = terminal::table_of(&rows, ["", "rows"].into_iter().chain(Dimension::ALL.map(Dimension::name)))?;
    let warnings = forecast.warnings.iter().map(|warning| format!("warning: {warning}"));
    Ok(table.into_iter().chain(warnings).chain(forecast.notices.clone()).collect())
}
