//! Keeps partners' records apart. Each record names its partner, and each key has that name in it, so no record of
//! one partner can meet a key of another.

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use weir_core::{Context, Result};

use super::{Gate, Hit, Judged};

impl Gate {
    /// Whether several partners can send to it, and none can reach the others' records or entities.
    pub fn keeps_partners_apart(&self) -> bool {
        self.partner_rule.is_some() || (self.keyer.uniques.is_empty() && self.object.settings.entity.is_none())
    }

    /// Rejects the records that name another partner. That is their only reason: any other could tell what the other
    /// partner has sent.
    pub fn hold_to_partner(&self, judged: &mut Judged, partner: &str) -> Result<()> {
        let Some((rule, column)) = self.partner_rule.and_then(|rule| Some((rule, self.rule(rule).column?))) else {
            return Ok(());
        };
        let values = judged.decoded.batch.column(column).clone();
        let names = cast(&values, &DataType::Utf8View).context("reading whose records they are")?;
        let rows = names.as_string_view().iter().zip(&judged.rejected);
        let is_foreign: Vec<_> =
            rows.map(|(name, is_rejected)| name.map_or(!is_rejected, |it| it != partner)).collect();
        if is_foreign.contains(&true) {
            judged.hits.iter_mut().for_each(|(_, hit)| hit.retain(|row| !is_foreign[row]));
            let hit = Hit::in_rows(&is_foreign.into_iter().collect(), Some(values));
            hit.rows().for_each(|row| judged.rejected[row] = true);
            judged.hits.push((rule, hit));
        }
        Ok(())
    }
}
