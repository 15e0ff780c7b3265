//! CREATE, ALTER, DROP, COMMENT and TRUNCATE.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use arrow::datatypes::DataType;
use datafusion::sql::sqlparser::ast::Query;
use datafusion::sql::sqlparser::tokenizer::Token;
use itertools::Itertools;

use super::tokens::{Name, Tokens};
use crate::error::{Result, bail};

/// A statement that changes what exists.
#[derive(Debug, Clone)]
pub(crate) enum Definition {
    CreateTable(CreateTable),
    CreateView {
        name: Name,
        if_exists: IfExists,
        comment: Option<String>,
        query: String,
    },
    CreateFunction {
        name: Name,
        if_exists: IfExists,
        parameters: Vec<(String, DataType)>,
        returns: DataType,
        comment: Option<String>,
        body: String,
    },
    CreateIndex {
        name: String,
        if_exists: IfExists,
        table: Name,
        target: IndexTarget,
        properties: Properties,
    },
    CreateSchema {
        name: Name,
        if_exists: IfExists,
        properties: Properties,
    },
    Alter {
        name: Name,
        may_be_absent: bool,
        alteration: Alteration,
    },
    Drop {
        kind: ObjectKind,
        name: Name,
        may_be_absent: bool,
    },
    Truncate(Name),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum IfExists {
    Fail,
    Keep,
    Replace,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum ObjectKind {
    Table,
    View,
    Function,
    Index,
    Schema,
}

#[derive(Debug, Clone)]
pub(crate) struct CreateTable {
    pub(crate) name: Name,
    pub(crate) if_exists: IfExists,
    pub(crate) columns: Vec<ColumnElement>,
    pub(crate) primary_key: Option<String>,
    pub(crate) comment: Option<String>,
    pub(crate) properties: Properties,
    pub(crate) query: Option<Box<Query>>,
    pub(crate) with_data: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct ColumnElement {
    pub(crate) name: String,
    /// Absent where the element only names a column of the query.
    pub(crate) data_type: Option<DataType>,
    pub(crate) not_null: bool,
    pub(crate) is_primary_key: bool,
    pub(crate) comment: Option<String>,
    pub(crate) properties: Properties,
}

#[derive(Debug, Clone)]
pub(crate) enum Alteration {
    AddColumn {
        column: ColumnElement,
        may_exist: bool,
    },
    DropColumn {
        column: String,
        may_be_absent: bool,
    },
    RenameColumn {
        column: String,
        may_be_absent: bool,
        to: String,
    },
    Rename(Name),
    /// On the table or view itself, or on a column.
    Comment {
        column: Option<String>,
        comment: Option<String>,
    },
}

/// A column or a field nested in one, perhaps within `map_keys` or `map_values`.
#[derive(Debug, Clone)]
pub(crate) struct IndexTarget {
    pub(crate) function: Option<String>,
    pub(crate) path: Name,
}

/// The contents of a WITH clause, by lower-case name. A plain value is a list of one.
#[derive(Debug, Clone, Default)]
pub(crate) struct Properties(pub(crate) BTreeMap<String, Vec<String>>);

impl ColumnElement {
    pub(crate) fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }
}

impl Properties {
    pub(crate) fn list(&mut self, name: &str) -> Vec<String> {
        self.0.remove(name).unwrap_or_default()
    }

    pub(crate) fn text(&mut self, name: &str) -> Result<Option<String>> {
        match self.list(name).into_iter().at_most_one() {
            Ok(value) => Ok(value),
            Err(_) => bail!(InvalidArgument, "the property {name} takes one value"),
        }
    }

    /// Refuses whatever has not been taken.
    pub(crate) fn finish(self, known: &str) -> Result<()> {
        match self.0.keys().next() {
            Some(name) => {
                bail!(InvalidArgument, "the property {name} does not apply here; these do: {known}")
            }
            None => Ok(()),
        }
    }
}

impl Display for ObjectKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Tokens<'_> {
    pub(super) fn create(&mut self) -> Result<Definition> {
        let replace = self.take("OR REPLACE");
        let kind = self.object_kind()?;
        let if_exists = match (replace, self.take("IF NOT EXISTS")) {
            (true, true) => bail!(InvalidArgument, "write OR REPLACE or IF NOT EXISTS, not both"),
            (true, _) if matches!(kind, ObjectKind::Index | ObjectKind::Schema) => {
                bail!(InvalidArgument, "OR REPLACE does not apply here; drop the {kind} first")
            }
            (true, _) => IfExists::Replace,
            (_, true) => IfExists::Keep,
            _ => IfExists::Fail,
        };
        match kind {
            ObjectKind::Table => self.create_table(if_exists).map(Definition::CreateTable),
            ObjectKind::View => self.create_view(if_exists),
            ObjectKind::Function => self.create_function(if_exists),
            ObjectKind::Index => self.create_index(if_exists),
            ObjectKind::Schema => Ok(Definition::CreateSchema {
                name: self.name()?,
                if_exists,
                properties: self.properties()?,
            }),
        }
    }

    fn object_kind(&mut self) -> Result<ObjectKind> {
        Ok(match self.one_of(&["TABLE", "VIEW", "FUNCTION", "INDEX", "SCHEMA"])? {
            "TABLE" => ObjectKind::Table,
            "VIEW" => ObjectKind::View,
            "FUNCTION" => ObjectKind::Function,
            "INDEX" => ObjectKind::Index,
            _ => ObjectKind::Schema,
        })
    }

    fn create_table(&mut self, if_exists: IfExists) -> Result<CreateTable> {
        let name = self.name()?;
        let (mut columns, mut keys) = (Vec::new(), Vec::new());
        if self.is_at_token(&Token::LParen) {
            self.parenthesized(|tokens| {
                match tokens
                    .after("PRIMARY KEY", |tokens| tokens.parenthesized(Self::identifier))?
                {
                    Some(named) => keys.extend(named),
                    None => columns.push(tokens.column()?),
                }
                Ok(())
            })?;
        }
        let comment = self.after("COMMENT", Self::string)?;
        let mut properties = self.properties()?;
        keys.extend(
            columns.iter().filter(|column| column.is_primary_key).map(|column| column.name.clone()),
        );
        keys.extend(properties.list("primary_key"));
        if keys.len() > 1 {
            bail!(
                InvalidArgument,
                "a record has one key, so the primary key is one column; join the parts into one"
            );
        }
        let query = self.after("AS", |tokens| Ok(tokens.parser.parse_query()?))?;
        let with_data = query.is_some() && (self.take("WITH DATA") || !self.take("WITH NO DATA"));
        Ok(CreateTable {
            name,
            if_exists,
            columns,
            primary_key: keys.pop(),
            comment,
            properties,
            query,
            with_data,
        })
    }

    fn column(&mut self) -> Result<ColumnElement> {
        if ["LIKE", "CONSTRAINT", "FOREIGN KEY", "UNIQUE", "CHECK"]
            .iter()
            .any(|words| self.is_at(words))
        {
            return self
                .expected("a column or PRIMARY KEY, the only constraint that Aerospike can keep");
        }
        let name = self.identifier()?;
        let is_name_only = self.is_at_token(&Token::Comma) || self.is_at_token(&Token::RParen);
        let data_type = (!is_name_only).then(|| self.data_type()).transpose()?;
        let not_null = !self.take("NULL") && self.take("NOT NULL");
        let is_primary_key = self.take("PRIMARY KEY");
        let not_null = self.take("NOT NULL") || not_null;
        let comment = self.after("COMMENT", Self::string)?;
        Ok(ColumnElement {
            name,
            data_type,
            not_null,
            is_primary_key,
            comment,
            properties: self.properties()?,
        })
    }

    fn properties(&mut self) -> Result<Properties> {
        let property = |tokens: &mut Self| {
            let name = tokens.identifier()?.to_lowercase();
            tokens.expect_token(&Token::Eq)?;
            if !tokens.take("ARRAY") {
                return Ok((name, vec![tokens.plain_value()?]));
            }
            tokens.expect_token(&Token::LBracket)?;
            let values = if tokens.is_at_token(&Token::RBracket) {
                Vec::new()
            } else {
                tokens.separated(Self::string)?
            };
            tokens.expect_token(&Token::RBracket)?;
            Ok((name, values))
        };
        let given =
            self.after("WITH", |tokens| tokens.parenthesized(property))?.unwrap_or_default();
        if let Some(name) = given.iter().map(|(name, _)| name).duplicates().next() {
            bail!(InvalidArgument, "the property {name} is given twice");
        }
        Ok(Properties(given.into_iter().collect()))
    }

    fn create_view(&mut self, if_exists: IfExists) -> Result<Definition> {
        let name = self.name()?;
        let comment = self.after("COMMENT", Self::string)?;
        if self.take("SECURITY") && !self.take("INVOKER") {
            bail!(
                InvalidArgument,
                "a view always runs with the rights of its reader; write SECURITY INVOKER or nothing"
            );
        }
        self.expect("AS")?;
        Ok(Definition::CreateView { name, if_exists, comment, query: self.rest() })
    }

    fn create_function(&mut self, if_exists: IfExists) -> Result<Definition> {
        let name = self.name()?;
        let parameters =
            self.signature(|tokens| Ok((tokens.identifier()?, tokens.data_type()?)))?;
        self.expect("RETURNS")?;
        let returns = self.data_type()?;
        let mut comment = None;
        loop {
            match self.one_of(&[
                "RETURN",
                "COMMENT",
                "LANGUAGE SQL",
                "DETERMINISTIC",
                "NOT DETERMINISTIC",
                "CALLED ON NULL INPUT",
                "SECURITY INVOKER",
            ])? {
                "RETURN" => {
                    return Ok(Definition::CreateFunction {
                        name,
                        if_exists,
                        parameters,
                        returns,
                        comment,
                        body: self.rest(),
                    });
                }
                "COMMENT" => comment = Some(self.string()?),
                _ => {}
            }
        }
    }

    /// A list in parentheses, which may be empty.
    fn signature<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect_token(&Token::LParen)?;
        let items =
            if self.is_at_token(&Token::RParen) { Vec::new() } else { self.separated(item)? };
        self.expect_token(&Token::RParen)?;
        Ok(items)
    }

    fn create_index(&mut self, if_exists: IfExists) -> Result<Definition> {
        let name = self.identifier()?;
        self.expect("ON")?;
        let table = self.name()?;
        let targets = self.parenthesized(|tokens| {
            let first = tokens.name()?;
            if !tokens.take_token(&Token::LParen) {
                return Ok(IndexTarget { function: None, path: first });
            }
            let target = IndexTarget {
                function: Some(first.to_string().to_lowercase()),
                path: tokens.name()?,
            };
            tokens.expect_token(&Token::RParen)?;
            Ok(target)
        })?;
        let Ok(target) = targets.into_iter().exactly_one() else {
            bail!(InvalidArgument, "a secondary index covers one column; create one for each");
        };
        Ok(Definition::CreateIndex {
            name,
            if_exists,
            table,
            target,
            properties: self.properties()?,
        })
    }

    pub(super) fn alter(&mut self) -> Result<Definition> {
        self.one_of(&["TABLE", "VIEW"])?;
        let may_be_absent = self.take("IF EXISTS");
        let name = self.name()?;
        let step = self.one_of(&["RENAME TO", "ADD", "DROP", "RENAME"])?;
        let alteration = if step == "RENAME TO" {
            Alteration::Rename(self.name()?)
        } else {
            self.take("COLUMN");
            match step {
                "ADD" => Alteration::AddColumn {
                    may_exist: self.take("IF NOT EXISTS"),
                    column: self.column()?,
                },
                "DROP" => Alteration::DropColumn {
                    may_be_absent: self.take("IF EXISTS"),
                    column: self.identifier()?,
                },
                _ => {
                    let (may_be_absent, column) = (self.take("IF EXISTS"), self.identifier()?);
                    self.expect("TO")?;
                    Alteration::RenameColumn { column, may_be_absent, to: self.identifier()? }
                }
            }
        };
        Ok(Definition::Alter { name, may_be_absent, alteration })
    }

    pub(super) fn comment_on(&mut self) -> Result<Definition> {
        self.expect("ON")?;
        let is_on_column = self.one_of(&["TABLE", "VIEW", "COLUMN"])? == "COLUMN";
        let mut name = self.name()?;
        if is_on_column && name.qualifier().is_empty() {
            bail!(
                InvalidArgument,
                "name the column with its table: COMMENT ON COLUMN table.{name}"
            );
        }
        let column = name.0.pop_if(|_| is_on_column);
        self.expect("IS")?;
        let comment = (!self.take("NULL")).then(|| self.string()).transpose()?;
        Ok(Definition::Alter {
            name,
            may_be_absent: false,
            alteration: Alteration::Comment { column, comment },
        })
    }

    pub(super) fn drop_object(&mut self) -> Result<Definition> {
        let kind = self.object_kind()?;
        let may_be_absent = self.take("IF EXISTS");
        let mut name = self.name()?;
        // A name has one function, so its parameter types add nothing.
        if kind == ObjectKind::Function && self.is_at_token(&Token::LParen) {
            self.signature(|tokens| {
                let is_named = matches!(tokens.parser.peek_nth_token_ref(1).token, Token::Word(_))
                    && !tokens.is_at("DOUBLE PRECISION")
                    && !tokens.is_at("TIMESTAMP WITH");
                is_named.then(|| tokens.identifier()).transpose()?;
                tokens.data_type()
            })?;
        }
        if kind == ObjectKind::Index
            && let Some(table) = self.after("ON", Self::name)?
        {
            name = Name([table.qualifier(), &[name.last().to_owned()]].concat());
        }
        if self.take("CASCADE") {
            bail!(InvalidArgument, "CASCADE is not supported; drop each object by name");
        }
        self.take("RESTRICT");
        Ok(Definition::Drop { kind, name, may_be_absent })
    }
}
