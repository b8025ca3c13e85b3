//! Forecasts of the joins in pipelines, and the minimum scores that those state.

use futures::StreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_core::{Context, Error, Result};
use weir_format::Chunk;
use weir_lineage::forecast::{self, Forecast, Input};
use weir_pipeline::{JoinOutline, JoinedInput, Spec};
use weir_sql::sql_error;

use crate::pipelines::{Planned, Refusal};
use crate::{Action, Applied, Kind, Session};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JoinForecast {
    pub pipeline: String,
    /// As `weir forecast` gives it.
    #[schema(value_type = Object)]
    pub forecast: Forecast,
}

/// Each minimum that the forecast does not reach.
fn shortfalls(spec: &Spec, forecast: &Forecast) -> Vec<String> {
    let shortfall = |(dimension, minimum): (&weir_contract::Dimension, &f64)| match forecast.scores[dimension] {
        Some(score) if score >= *minimum => None,
        Some(score) => Some(format!("{} would be {}, below {minimum}", dimension.name(), (score * 1e6).floor() / 1e6)),
        None if forecast.rows == 0 => Some(format!("{} would have no score, since no rows match", dimension.name())),
        None => Some(format!("{} would have no score, since no rule of the inputs measures it", dimension.name())),
    };
    spec.output.minimum_scores.iter().filter_map(shortfall).collect()
}

impl Session {
    /// Of the streams as they are. `None` while one of them has no rows.
    pub(super) async fn forecast_of(&self, join: &JoinOutline) -> Result<Option<Forecast>> {
        let (streams, mut inputs) = (weir_pipeline::Host::streams(self), Vec::new());
        for JoinedInput { stream, on } in &join.inputs {
            let Some(snapshot) = streams.get(stream).map(|it| it.snapshot()).filter(|it| it.rows() > 0) else {
                return Ok(None);
            };
            let (gate, runtime) = (snapshot.definition.gate.clone(), tokio::runtime::Handle::current());
            let mut rows = snapshot.current(&self.engine.sql, "true").await?;
            let declared = gate.object.properties.iter().map(|it| rows.schema().index_of(&it.name));
            let declared = declared.collect::<Result<Vec<_>, _>>().context("forecasting a join")?;
            let chunks = std::iter::from_fn(move || runtime.block_on(rows.next())).map(move |batch| {
                batch.and_then(|batch| Ok(batch.project(&declared)?)).map(Chunk::from).map_err(sql_error)
            });
            inputs.push(Input { name: stream.clone(), on: on.clone(), gate, chunks: Box::new(chunks) });
        }
        let kind = join.kind.parse()?;
        let made = tokio::task::spawn_blocking(move || forecast::forecast(inputs, kind)).await;
        made.context("forecasting a join")?.map(|forecast| Some(Forecast { estimates: None, ..forecast }))
    }

    /// For the new and changed pipelines. Only a plan reads the inputs of those that state no minimum.
    pub(crate) async fn forecast_joins(&self, pipelines: &[Planned], applied: &mut Applied, is_plan: bool) {
        for Planned { spec, outline, resource, file, .. } in pipelines {
            let changes =
                applied.resources.iter().filter(|it| it.kind == Kind::Pipeline && it.action != Action::Unchanged);
            let is_new = changes.into_iter().any(|it| it.name == *resource);
            let has_minimum = !spec.output.minimum_scores.is_empty();
            if !is_new || !(is_plan || has_minimum) || applied.broken.iter().any(|it| it.pipeline == spec.name) {
                continue;
            }
            let outcome = match &outline.join {
                Some(join) => self.forecast_of(join).await,
                None if has_minimum => {
                    Err(Error::invalid("`minimum_scores` is for a join of whole streams on one key")
                        .hint("for other SQL, give the output a contract with rules"))
                }
                None => continue,
            };
            match outcome {
                Ok(Some(forecast)) => {
                    let message = shortfalls(spec, &forecast).join("; ");
                    let refusal = Error::invalid(&message).hint("mend the inputs, or lower `output.minimum_scores`");
                    applied.broken.extend((!message.is_empty()).then(|| Refusal::of(spec, file, refusal)));
                    applied.forecasts.push(JoinForecast { pipeline: spec.name.clone(), forecast });
                }
                Ok(None) if has_minimum => applied
                    .notices
                    .push(format!("{}: its minimum scores were not judged, since an input has no rows yet", spec.name)),
                Ok(None) => {}
                Err(error) if has_minimum => applied.broken.push(Refusal::of(spec, file, error)),
                Err(error) => applied.notices.push(format!("{}: its join cannot be forecast: {error}", spec.name)),
            }
        }
    }
}
