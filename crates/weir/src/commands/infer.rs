use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use weir_contract::{DecimalMark, ReadOptions, Zone};
use weir_core::Result;
use weir_format::Format;
use weir_infer::{Data, Draft, Options};

use super::Status;
use crate::data::{DataFile, ReadAs};
use crate::terminal;

/// Draft a contract from data, and say what was assumed
#[derive(Args)]
#[command(after_help = "Example:\n  weir infer readings.csv --timezone Europe/Lisbon > readings.odcs.yaml")]
pub struct Infer {
    /// Files, globs, or - for standard input
    #[arg(required = true)]
    data: Vec<String>,
    /// Of the stream [default: the first file's name]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
    #[command(flatten)]
    settled: Settled,
    #[command(flatten)]
    read_as: ReadAs,
}

/// What a draft need not guess.
#[derive(Args)]
#[group(id = "settled")]
pub struct Settled {
    /// Of times that name none: a name such as Europe/Lisbon, or an offset such as +01:00 [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true, value_parser = zone)]
    timezone: Option<Zone>,
    /// 01/02/2024 is the first of February
    #[arg(long, conflicts_with = "month_first")]
    day_first: bool,
    /// 01/02/2024 is the second of January
    #[arg(long)]
    month_first: bool,
    /// The decimal mark: point or comma
    #[arg(long, value_name = "MARK", value_parser = decimal_mark)]
    decimal: Option<DecimalMark>,
    /// One character, tab, or space for aligned columns
    #[arg(long, value_parser = delimiter)]
    delimiter: Option<u8>,
    /// Of a workbook [default: the largest]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// Turn a column per sensor into a row per reading
    #[arg(long)]
    unpivot: bool,
}

impl Infer {
    pub fn run(self) -> Result<Status> {
        let data = data(&self.data, &self.read_as, None)?;
        terminal::print(&self.settled.draft(&data, self.name, &self.read_as)?.to_yaml())?;
        Ok(Status::Passed)
    }
}

impl Settled {
    /// Tells the user what the draft assumes.
    pub fn draft(&self, data: &[Data], name: Option<String>, read_as: &ReadAs) -> Result<Draft> {
        let draft = self.quiet_draft(data, name, read_as)?;
        draft.notes.iter().for_each(|note| terminal::note(note));
        Ok(draft)
    }

    pub fn quiet_draft(&self, data: &[Data], name: Option<String>, read_as: &ReadAs) -> Result<Draft> {
        let read = ReadOptions {
            format: read_as.input_format.and_then(Format::name).map(str::to_owned),
            encoding: read_as.encoding.clone(),
            delimiter: self.delimiter,
            decimal: self.decimal,
            sheet: self.sheet.clone(),
            ..ReadOptions::default()
        };
        let day_first = (self.day_first || self.month_first).then_some(self.day_first);
        let options = Options { name, read, zone: self.timezone, day_first, unpivot: self.unpivot };
        weir_infer::infer(data, &options)
    }
}

/// `declared` is a contract's format.
pub fn data(arguments: &[String], read_as: &ReadAs, declared: Option<Format>) -> Result<Vec<Data>> {
    let files = arguments.iter().map(|argument| read_as.files(argument)).collect::<Result<Vec<_>>>()?;
    data_of(files.concat(), declared)
}

pub fn data_of(files: Vec<DataFile>, declared: Option<Format>) -> Result<Vec<Data>> {
    let data = files.into_iter().map(|file| {
        Ok(Data {
            name: file.name.clone(),
            format: file.options(declared)?.format,
            open: Box::new(move || file.input()),
        })
    });
    data.collect()
}

fn zone(text: &str) -> Result<Zone, &'static str> {
    text.parse().map_err(|()| "give a name such as Europe/Lisbon, or an offset such as +01:00")
}

fn decimal_mark(text: &str) -> Result<DecimalMark, &'static str> {
    DecimalMark::named(text).ok_or("give point or comma")
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    ReadOptions::delimiter_named(text).ok_or("give one character, tab or space")
}
