//! A query's rows on their way to the client, all at once or as it asks for them.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use futures::TryStreamExt;
use pgwire::api::Type;
use pgwire::messages::PgWireBackendMessage as Reply;
use pgwire::messages::data::{FieldDescription, RowDescription};
use weir_engine::Session;
use weir_sql::{Rows, sql_error};

use crate::catalog::Question;
use crate::prepared::is_binary;
use crate::rows;
use crate::types::{name_and_width, sent_as};
use crate::wire::{Refusal, Wire, lost};

/// Written to the socket's buffer between two looks at how full it is.
const ROWS_AT_ONCE: usize = 2048;

pub(crate) struct Column {
    name: String,
    pub sent_as: Type,
}

pub(crate) fn columns_of(question: &Question, schema: &Schema) -> Vec<Column> {
    let column = |field: &arrow::datatypes::FieldRef| Column {
        name: question.column_name(field.name()).replace('\0', "\u{FFFD}"),
        sent_as: sent_as(field.data_type()).0,
    };
    schema.fields().iter().map(column).collect()
}

pub(crate) fn description(columns: &[Column], formats: &[i16]) -> Reply {
    let field = |(index, Column { name, sent_as }): (usize, &Column)| {
        let (width, format) = (name_and_width(sent_as).1, is_binary(formats, index).into());
        FieldDescription::new(name.clone(), 0, 0, sent_as.oid(), width, -1, format)
    };
    Reply::RowDescription(RowDescription::new(columns.iter().enumerate().map(field).collect()))
}

pub(crate) struct Answer {
    pub columns: Vec<Column>,
    /// `None` once all are read, so that the query's memory is given back.
    rows: Option<Rows>,
    unsent: RecordBatch,
}

impl Answer {
    pub async fn start(session: &Session, question: Question) -> Result<Self, Refusal> {
        let rows = session.batches(&question.sql, question.tables()).await?;
        let (columns, unsent) = (columns_of(&question, &rows.schema()), RecordBatch::new_empty(rows.schema()));
        Ok(Self { columns, rows: Some(rows), unsent })
    }

    pub fn is_running(&self) -> bool {
        self.rows.is_some()
    }

    /// Returns how many it sent, which is less than `most` only at the end.
    pub async fn send(&mut self, most: usize, formats: &[i16], wire: &mut Wire) -> Result<usize, Refusal> {
        let is_binary: Vec<bool> = (0..self.columns.len()).map(|index| is_binary(formats, index)).collect();
        let mut sent = 0;
        while let Some(rows) = self.rows.as_mut().filter(|_| sent < most) {
            let count = self.unsent.num_rows().min(most - sent).min(ROWS_AT_ONCE);
            if count > 0 {
                rows::write(&self.unsent.slice(0, count), &is_binary, wire.socket.write_buffer_mut())?;
                self.unsent = self.unsent.slice(count, self.unsent.num_rows() - count);
                sent += count;
                wire.send_if_full().await?;
                continue;
            }
            let next = tokio::select! {
                biased;
                next = rows.try_next() => next.map_err(sql_error)?,
                () = wire.hung_up() => return Err(lost("the client left before its answer")),
            };
            match next {
                Some(batch) => self.unsent = batch,
                None => self.rows = None,
            }
        }
        Ok(sent)
    }
}
