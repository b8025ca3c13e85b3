mod drafts;
mod layouts;
mod profiles;

use weir_contract::{Document, Object, Property, variables};
use weir_format::{Format, Input, Renderer};

use crate::{Data, Options, data, infer};

fn file(name: &str, bytes: impl Into<Vec<u8>>) -> Data {
    let (bytes, format) = (bytes.into(), Format::of_file(name).0.unwrap());
    Data { name: name.to_owned(), format, open: Box::new(move || Ok(Input::Memory(bytes.clone().into()))) }
}

fn table(header: &str, rows: usize, row: impl Fn(usize) -> String) -> String {
    (0..rows).fold(format!("{header}\n"), |text, index| text + &row(index) + "\n")
}

fn minute(index: usize) -> String {
    weir_core::clock::to_rfc3339(1_709_251_200_000_000 + index as i64 * 60_000_000)
}

/// A draft as it reads back from its YAML, with the data that it is for.
struct Drafted {
    object: Object,
    notes: String,
    data: Data,
}

impl Drafted {
    fn of(data: Data, options: &Options) -> Self {
        let draft = infer(std::slice::from_ref(&data), options).unwrap();
        let reading = weir_contract::read(Document::new("draft", draft.to_yaml()), &variables::none);
        let (mut contract, warnings) = reading.usable().unwrap();
        assert_eq!(warnings, [""; 0]);
        Self { object: contract.objects.remove(0), notes: draft.notes.join("\n"), data }
    }

    fn csv(text: impl Into<Vec<u8>>) -> Self {
        Self::of(file("t.csv", text), &Options::default())
    }

    fn property(&self, name: &str) -> &Property {
        &self.object.properties[self.object.index_of(name).unwrap()]
    }

    fn types(&self) -> String {
        let types = self.object.paths().into_iter().map(|(path, property)| format!("{path} {}", property.data_type));
        types.collect::<Vec<_>>().join(", ")
    }

    /// Each row as JSON, or else its first fault.
    fn rows(&self) -> Vec<String> {
        let (decoder, mut rows) = (data::decoder(&self.object).unwrap(), Vec::new());
        let take = |chunk| {
            let decoded = decoder.decode(chunk)?;
            let renderer = Renderer::of_rows(&decoded.batch)?;
            rows.extend((0..decoded.rows()).map(|row| match decoded.faults.iter().find(|it| it.row as usize == row) {
                Some(fault) => format!("! {}", fault.value.as_ref().unwrap_or(&fault.message)),
                None => renderer.json(row),
            }));
            Ok(())
        };
        self.data.each_chunk(&decoder, None, take).unwrap();
        rows
    }
}
