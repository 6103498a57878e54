//! From the bounds of partitions as they are written to the condition that routes a row to each.

use std::cmp::Ordering;

use simdb_models::diagnostic::Diagnostic;
use simdb_models::id::TableId;
use simdb_models::profile::Server;
use simdb_models::schema::{Partition, PartitionBound, Partitioning, Table};
use simdb_models::sort;
use simdb_models::sql::{CastKind, Comparison, Expr, ExprKind, Function, SpecialFunction};
use simdb_models::value::{Type, Value};

use super::definition::{EVERY_ACCESS, TableDefinition};
use super::expression::{Template, UnboundExpr};
use super::partition::{BoundDefinition, PartitionKey, Strategy};
use crate::bind::{BindError, bind_row_condition, bind_row_expr};
use crate::catalog::Catalog;
use crate::syntax::Parsed;
use crate::typing;

/// Links each partitioned table with its partitions.
pub(super) fn add_partitions(
    catalog: &mut Catalog,
    definitions: &mut [(TableId, TableDefinition)],
) {
    for at in 0..definitions.len() {
        let (id, parent) = &definitions[at];
        let Some(key) = &parent.partition_key else { continue };
        let own = definitions.iter().filter(|(_, table)| table.is_partition_of(&parent.name));
        let own =
            Vec::from_iter(own.filter_map(|(id, it)| Some((*id, &it.partition.as_ref()?.bound))));
        match divide(catalog, (*id, parent), key, &own) {
            Ok((key, partitions)) => {
                let ids = partitions.iter().map(|(id, _)| *id).collect();
                let tables = &mut catalog.schema.tables;
                tables[id.index()].partitioning = Some(Partitioning { key, partitions: ids });
                for (id, partition) in partitions {
                    tables[id.index()].partition = Some(partition);
                }
            }
            Err(refusal) => {
                let name = parent.name.clone();
                let family = definitions.iter_mut().map(|(_, table)| table);
                for table in family.filter(|it| it.name == name || it.is_partition_of(&name)) {
                    table.refuse(EVERY_ACCESS, refusal.clone());
                }
            }
        }
    }
}

/// The key, and the partitions in the order of their bounds.
type Division = (Vec<Expr>, Vec<(TableId, Partition)>);

fn divide(
    catalog: &Catalog,
    (parent, definition): (TableId, &TableDefinition),
    written: &PartitionKey,
    partitions: &[(TableId, &BoundDefinition)],
) -> Parsed<Division> {
    let table = catalog.schema.table(parent);
    let key = written.parts.iter().map(|part| bind_row_expr(part.cursor(), table, catalog));
    let key: Vec<Expr> = key.collect::<Parsed<_>>()?;
    let wrong = |what: &str| {
        Diagnostic::at(&definition.span, format!("the partitions of `{}` {what}", table.name))
    };
    let mut found = Vec::new();
    for (id, bound) in partitions {
        let literals = |values: &[UnboundExpr]| -> Parsed<Vec<Option<Expr>>> {
            values
                .iter()
                .zip(key.iter().cycle())
                .map(|(it, key)| literal(it, key, catalog))
                .collect()
        };
        let bound_values = match bound {
            BoundDefinition::List(values)
                if written.strategy == Strategy::List && key.len() == 1 =>
            {
                PartitionBound::List(literals(values)?.into_iter().flatten().collect())
            }
            BoundDefinition::Range([from, to])
                if written.strategy == Strategy::Range
                    && [from.len(), to.len()] == [key.len(); 2] =>
            {
                let is_open_inward = |values: &[UnboundExpr], word| {
                    values.iter().any(|value| value.cursor().sees(&[word]))
                };
                if is_open_inward(from, "maxvalue") || is_open_inward(to, "minvalue") {
                    return Err(from[0].cursor().unmodelled("FROM (MAXVALUE) and TO (MINVALUE)"));
                }
                PartitionBound::Range { from: literals(from)?, to: literals(to)? }
            }
            &&BoundDefinition::Hash { modulus, remainder }
                if written.strategy == Strategy::Hash =>
            {
                PartitionBound::Hash { modulus, remainder }
            }
            BoundDefinition::Default if written.strategy != Strategy::Hash => {
                PartitionBound::Default
            }
            _ => return Err(wrong("have a bound that does not fit their key")),
        };
        let is_default = bound_values == PartitionBound::Default;
        let mut members = partitions.iter().filter(|(other, _)| (other == id) != is_default);
        let members = members.by_ref().map(|(_, bound)| condition(written, bound, table, catalog));
        let any = Expr::condition(ExprKind::Or(members.collect::<Parsed<_>>()?));
        let condition = match any.kind {
            ExprKind::Or(ref all) if all.is_empty() => typing::boolean(true),
            _ if is_default => Expr::condition(ExprKind::Not(any.into())),
            ExprKind::Or(mut only) => only.remove(0),
            _ => any,
        };
        found.push((*id, Partition { parent, bound: bound_values, condition }));
    }
    sort::by(&mut found, |(_, one), (_, other)| {
        let by_hash = hash_of(&one.bound).cmp(&hash_of(&other.bound));
        compare(&lowest(&one.bound), &lowest(&other.bound)).then(by_hash)
    });
    if overlap(&Vec::from_iter(found.iter().map(|(_, partition)| &partition.bound))) {
        return Err(wrong("overlap"));
    }
    Ok((key, found))
}

/// `None` for MINVALUE and MAXVALUE.
fn literal(written: &UnboundExpr, key: &Expr, catalog: &Catalog) -> Parsed<Option<Expr>> {
    let cursor = written.cursor();
    if cursor.sees(&["minvalue", "maxvalue"]) {
        return Ok(None);
    }
    let value = bind_row_expr(cursor, &Table::default(), catalog)?;
    let value = typing::cast(value, key.ty.unlimited(), CastKind::Implicit, Server::Postgres);
    let mut value =
        value.map_err(|error| BindError::from(error).into_diagnostic(&cursor.span()))?;
    // A whole number compares with any other number as it stands.
    if let ExprKind::Cast(inner, _) = &value.kind
        && inner.ty.is_number()
        && value.ty.is_number()
    {
        value.kind = inner.kind.clone();
    }
    match value.kind {
        ExprKind::Literal(_) => Ok(Some(value)),
        _ => Err(cursor.unmodelled("a partition's bound that is not a constant")),
    }
}

/// Whether a row's key is within the bound. A NULL is in no range.
fn condition(
    key: &PartitionKey,
    bound: &BoundDefinition,
    table: &Table,
    catalog: &Catalog,
) -> Parsed<Expr> {
    let first = key.parts[0].cursor();
    let mut text = Template::new(first.text);
    match bound {
        BoundDefinition::List(values) => {
            let (null, others): (Vec<_>, Vec<_>) =
                values.iter().partition(|value| value.cursor().sees(&["null"]));
            text.put("((?) IS NOT NULL AND", &[first]);
            if others.is_empty() {
                text.put("false", &[]);
            } else {
                text.put("(?) IN (", &[first]);
                text.list(others, ",", |text, value| text.put("?", &[value.cursor()]));
                text.put(")", &[]);
            }
            text.put(")", &[]);
            if !null.is_empty() {
                text.put("OR (?) IS NULL", &[first]);
            }
        }
        BoundDefinition::Range([from, to]) => {
            text.list(&key.parts, "AND", |text, part| {
                text.put("(?) IS NOT NULL", &[part.cursor()])
            });
            for (values, beyond, at_last) in [(from, ">", ">="), (to, "<", "<")] {
                let is_open = |value: &UnboundExpr| value.cursor().sees(&["minvalue", "maxvalue"]);
                let given =
                    Vec::from_iter(key.parts.iter().zip(values).take_while(|it| !is_open(it.1)));
                // What follows an open end is within it.
                let at_last =
                    if given.len() < values.len() { format!("{beyond}=") } else { at_last.into() };
                for (at, (part, value)) in given.iter().enumerate() {
                    let both = [part.cursor(), value.cursor(), part.cursor(), value.cursor()];
                    if at + 1 < given.len() {
                        text.put(&format!("AND ((?) {beyond} ? OR (?) = ?"), &both);
                    } else {
                        text.put(&format!("AND ((?) {at_last} ?"), &both[..2]);
                    }
                }
                text.put(&")".repeat(given.len()), &[]);
            }
        }
        &BoundDefinition::Hash { modulus, remainder } => {
            return has_remainder(key, [modulus, remainder], table, catalog);
        }
        BoundDefinition::Default => text.put("false", &[]),
    }
    bind_row_condition(text.finish().cursor(), table, catalog)
}

/// A NULL adds nothing to the hash, so its remainder is 0. Source: `satisfies_hash_partition`.
fn has_remainder(
    key: &PartitionKey,
    [modulus, remainder]: [u32; 2],
    table: &Table,
    catalog: &Catalog,
) -> Parsed<Expr> {
    let written = key.parts[0].cursor();
    let value = bind_row_expr(written, table, catalog)?;
    let is_known = match value.ty {
        Type::Text { padded, collation, .. } => !padded && !collation.ignores_case,
        ref ty => matches!(ty, Type::Int { .. } | Type::Uuid),
    };
    if !is_known || key.parts.len() > 1 {
        return Err(written.unmodelled("partitions by hash, except of one integer, text or uuid"));
    }
    let number = |number: u32| Expr::literal(Value::Int(number.into()), Type::BIGINT);
    let function = SpecialFunction::HashRemainder { of_uuid: value.ty == Type::Uuid };
    let own = ExprKind::Call(Function::Special(function), vec![value, number(modulus)]);
    let own = ExprKind::Coalesce(vec![Expr { kind: own, ty: Type::BIGINT }, number(0)]);
    Ok(Expr::condition(ExprKind::Compare {
        op: Comparison::Equal,
        left: Expr { kind: own, ty: Type::BIGINT }.into(),
        right: number(remainder).into(),
        collation: Type::BIGINT.collation(),
    }))
}

/// The modulus and the remainder.
fn hash_of(bound: &PartitionBound) -> Option<(u32, u32)> {
    match *bound {
        PartitionBound::Hash { modulus, remainder } => Some((modulus, remainder)),
        _ => None,
    }
}

/// One part of a bound, in an order that MINVALUE begins, and that NULL and the default end.
type Point<'a> = (u8, Option<&'a Expr>);

fn points(values: &[Option<Expr>], open: u8) -> Vec<Point<'_>> {
    values.iter().map(|value| (if value.is_some() { 1 } else { open }, value.as_ref())).collect()
}

fn listed(value: &Expr) -> Vec<Point<'_>> {
    vec![if value.kind == ExprKind::Literal(Value::Null) { (2, None) } else { (1, Some(value)) }]
}

fn lowest(bound: &PartitionBound) -> Vec<Point<'_>> {
    match bound {
        PartitionBound::List(values) => {
            values.iter().map(listed).min_by(|one, other| compare(one, other)).unwrap_or_default()
        }
        PartitionBound::Range { from, .. } => points(from, 0),
        PartitionBound::Hash { .. } | PartitionBound::Default => vec![(3, None)],
    }
}

fn compare(one: &[Point], other: &[Point]) -> Ordering {
    let each = one.iter().zip(other).map(|pair| match pair {
        (
            (_, Some(Expr { kind: ExprKind::Literal(one), ty })),
            (_, Some(Expr { kind: ExprKind::Literal(other), .. })),
        ) => one.compare(other, ty.collation()),
        ((one, _), (other, _)) => one.cmp(other),
    });
    each.fold(Ordering::Equal, Ordering::then)
}

/// Whether two of these bounds, which are in order, take the same key.
fn overlap(bounds: &[&PartitionBound]) -> bool {
    let mut values = Vec::new();
    for (at, bound) in bounds.iter().enumerate() {
        if let PartitionBound::List(own) = bound {
            values.extend(own.iter().map(|value| (listed(value), at)));
        }
    }
    sort::by(&mut values, |(one, _), (other, _)| compare(one, other));
    let is_shared = |pair: &[(Vec<Point>, usize)]| {
        pair[0].1 != pair[1].1 && compare(&pair[0].0, &pair[1].0).is_eq()
    };
    // Each modulus must divide the next larger. Source: `check_new_partition_bound`.
    let hashes = Vec::from_iter(bounds.iter().filter_map(|bound| hash_of(bound)));
    let clashes = |(at, &(modulus, remainder)): (usize, &(u32, u32))| {
        hashes[at + 1..]
            .iter()
            .any(|later| later.0 % modulus != 0 || later.1 % modulus == remainder)
    };
    values.windows(2).any(is_shared)
        || hashes.iter().enumerate().any(clashes)
        || bounds.windows(2).any(|pair| match pair {
            [PartitionBound::Range { to, .. }, PartitionBound::Range { from, .. }] => {
                compare(&points(to, 2), &points(from, 0)).is_gt()
            }
            [PartitionBound::Default, _] => true,
            _ => false,
        })
}
