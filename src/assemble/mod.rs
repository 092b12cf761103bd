//! From frozen features to the columns that a spec asks for, a whole column at a time.

pub(crate) mod convert;
mod dense;
mod embedded;
mod plan;
mod ragged;
mod sparse;

use arrow_array::{Array, ArrayRef, NullArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};

pub use self::plan::{Plan, PlanOptions};
use crate::arrays::{self, Lists};
use crate::decode::freeze::{Frozen, Layout};
use crate::decode::{Key, Kind};
use crate::error::{Fault, Faulty};
use crate::spec::{DType, Entry, Feature};

/// How much a batch may expand beyond the bytes of its records.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    pub batch_bytes: usize,
    pub value_bytes: usize,
}

impl Room {
    /// What a batch of a stream aims to stay under.
    const STREAMING: usize = 64 << 20;

    /// `may_split` says that a batch which is too large can be tried again with fewer rows.
    pub fn new(value_bytes: usize, may_split: bool) -> Self {
        Self {
            batch_bytes: if may_split {
                Self::STREAMING
            } else {
                value_bytes.max(i32::MAX as usize).saturating_mul(4)
            },
            value_bytes,
        }
    }

    pub fn allow(&self, items: usize, item_bytes: usize) -> Faulty<()> {
        if items.saturating_mul(item_bytes) > self.batch_bytes {
            Err(Fault::too_large())
        } else {
            Ok(())
        }
    }
}

/// One entry of a spec, ready to be built.
pub(crate) struct Column {
    pub entry: Entry,
    /// In the order of [`Feature::keys`], each with its slot in the plan's scanners.
    pub keys: Vec<(Key, usize)>,
    pub default: Option<ArrayRef>,
}

/// One key's data, as an input to a column.
struct Operand<'a> {
    name: &'a str,
    frozen: Frozen,
}

impl Operand<'_> {
    /// The array of the one kind that this key may have.
    fn only(&self, kind: Option<Kind>) -> Faulty<Option<&ArrayRef>> {
        self.refuse_other_kinds(kind.as_slice())?;
        Ok(kind.and_then(|kind| self.frozen.kinds[kind as usize].as_ref()))
    }

    fn refuse_other_kinds(&self, kinds: &[Kind]) -> Faulty<()> {
        let mut others =
            Kind::ALL.into_iter().zip(&self.frozen.kinds).filter(|(kind, _)| !kinds.contains(kind));
        let Some((found, array)) = others.find_map(|(kind, array)| Some((kind, array.as_ref()?)))
        else {
            return Ok(());
        };
        let expected = if kinds.is_empty() {
            "no".into()
        } else {
            kinds.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(" or ")
        };
        let cause =
            format!("it holds {} values, but the spec expects {expected} values", found.name());
        Err(Fault::at(arrays::first_valid(array), cause).of(self.name))
    }

    fn lists(&self, dtype: DType) -> Faulty<Lists> {
        self.only(dtype.kind())?;
        self.lists_among_others(dtype)
    }

    fn lists_among_others(&self, dtype: DType) -> Faulty<Lists> {
        match dtype.kind().and_then(|kind| self.frozen.kinds[kind as usize].as_ref()) {
            None => Ok(Lists::absent(&dtype.arrow(), self.frozen.rows)),
            Some(array) => Lists::of(array)?
                .map_values(|values| convert::to_dtype(values, dtype))
                .map_err(|fault| fault.of(self.name)),
        }
    }
}

impl Column {
    /// The layout that spares the most work.
    fn layout(&self) -> Layout {
        match self.entry.feature {
            Feature::FixedLen { .. } => Layout::Tightest,
            Feature::FixedLenSequence { .. } if self.entry.key.is_list => Layout::Tightest,
            _ => Layout::List,
        }
    }

    /// `fetch` gives the data of a key and slot.
    pub fn build(
        &self,
        rows: usize,
        room: Room,
        fetch: impl Fn(&Key, usize, Layout) -> Faulty<Option<Frozen>>,
    ) -> Faulty<ArrayRef> {
        let operand = |(key, slot): &'_ (Key, usize)| {
            Ok(fetch(key, *slot, self.layout())?.unwrap_or_else(|| absent(key, rows)))
        };
        let operands = self
            .keys
            .iter()
            .map(|key| operand(key).map(|frozen| Operand { name: &key.0.name, frozen }));
        let built = operands.collect::<Faulty<Vec<_>>>().and_then(|operands| {
            match &operands[0].frozen.steps {
                None => self.elements(&operands, room),
                Some((offsets, _)) => self.steps(&operands, offsets, room),
            }
        });
        built.map_err(|fault| fault.of(&self.entry.column))
    }

    fn steps(
        &self,
        operands: &[Operand],
        offsets: &OffsetBuffer<i32>,
        room: Room,
    ) -> Faulty<ArrayRef> {
        let all_steps = || {
            operands
                .iter()
                .filter_map(|operand| Some((operand.name, operand.frozen.steps.as_ref()?)))
        };
        for (name, (other, _)) in all_steps().skip(1) {
            if let Some((row, (ours, theirs))) =
                offsets.lengths().zip(other.lengths()).enumerate().find(|(_, (a, b))| a != b)
            {
                return Err(Fault::at(
                    row,
                    format!("it has {ours} steps, but '{name}' has {theirs}"),
                ));
            }
        }
        let nulls = arrays::present_in_any(all_steps().map(|(_, (_, nulls))| nulls.as_ref()));
        if matches!(
            self.entry.feature,
            Feature::FixedLenSequence { allow_missing: false, .. }
                | Feature::FixedLen { nullable: false, default_value: None, .. }
        ) {
            require(
                nulls.as_ref(),
                "the feature list is missing; allow that with allow_missing=True",
            )?;
        }
        let elements = self.elements(operands, room).map_err(|fault| {
            let step = fault.row;
            let fault = fault.within(offsets);
            Fault {
                cause: format!(
                    "step {}: {}",
                    step - (offsets[fault.row] as usize).min(step),
                    fault.cause
                ),
                ..fault
            }
        })?;
        arrays::list(offsets.clone(), elements, nulls)
    }

    /// An element for each record, or for each step of a feature list.
    fn elements(&self, operands: &[Operand], room: Room) -> Faulty<ArrayRef> {
        let (values, others) = (&operands[0], &operands[1..]);
        match &self.entry.feature {
            Feature::FixedLen { dtype: DType::Null, .. } => values
                .only(None)
                .map(|_| std::sync::Arc::new(NullArray::new(values.frozen.rows)) as _),
            Feature::FixedLen { shape, dtype, nullable, .. } => {
                let gaps = match &self.default {
                    Some(default) => dense::Gaps::Fill(default),
                    None if *nullable => dense::Gaps::Null,
                    None => dense::Gaps::Refuse(
                        "it is missing; give it a default_value, or nullable=True",
                    ),
                };
                dense::fixed(values, shape, *dtype, gaps, room)
            }
            Feature::FixedLenSequence { shape, dtype, .. } if self.entry.key.is_list => {
                dense::fixed(values, shape, *dtype, dense::Gaps::Refuse("it has no values"), room)
            }
            Feature::FixedLenSequence { shape, dtype, allow_missing, .. } => {
                let lists = values.lists(*dtype)?;
                if !allow_missing {
                    require(
                        lists.nulls.as_ref(),
                        "it is missing; allow that with allow_missing=True",
                    )?;
                }
                ragged::group_evenly(lists, shape)?.into_array()
            }
            Feature::VarLen { dtype } => values.lists(*dtype)?.into_array(),
            Feature::Ragged { dtype, partitions, .. } => {
                ragged::partitioned(values.lists(*dtype)?, partitions, others, room)
            }
            Feature::Sparse { index_key, dtype, size, already_sorted, .. } => sparse::build(
                values.lists(*dtype)?,
                others,
                index_key,
                size.as_slice(),
                *already_sorted,
            ),
            Feature::Raw { .. } | Feature::Tensor { .. } => {
                embedded::build(values.lists(DType::String)?, &self.entry.feature, room)
            }
            Feature::Mixed { dtypes } => {
                let kinds = self.entry.feature.kinds();
                values.refuse_other_kinds(&kinds)?;
                let child = |(kind, dtype): (&Kind, &DType)| {
                    Ok((kind.field(), values.lists_among_others(*dtype)?.into_array()?))
                };
                let children = kinds.iter().zip(dtypes).map(child).collect::<Faulty<Vec<_>>>()?;
                let nulls = arrays::present_in_any(children.iter().map(|(_, child)| child.nulls()));
                arrays::structure(children, nulls)
            }
        }
    }
}

fn absent(key: &Key, rows: usize) -> Frozen {
    match key.is_list {
        true => Frozen {
            steps: Some((OffsetBuffer::new_zeroed(rows), Some(NullBuffer::new_null(rows)))),
            ..Frozen::default()
        },
        false => Frozen { rows, ..Frozen::default() },
    }
}

fn require(nulls: Option<&NullBuffer>, cause: &str) -> Faulty<()> {
    arrays::first_null(nulls).map_or(Ok(()), |row| Err(Fault::at(row, cause)))
}
