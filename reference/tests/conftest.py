import psycopg
import pytest
from psycopg import sql

from leaseproof_reference.mailbox.postgres import PostgresMailboxStore


@pytest.fixture
def make_postgres(postgres_url, tmp_path):
    """The schema's name shows that it is quoted wherever it is used."""
    schema = f'"%s?; {tmp_path.name}'
    stores = []

    def make(**options):
        stores.append(PostgresMailboxStore(postgres_url, schema=schema, **options))
        return stores[-1]

    with psycopg.connect(postgres_url, autocommit=True) as make.db:
        make.db.execute(sql.SQL("CREATE SCHEMA {0}; SET search_path = {0}").format(sql.Identifier(schema)))
        yield make
        for store in stores:
            store.close()
        make.db.execute(sql.SQL("DROP SCHEMA {} CASCADE").format(sql.Identifier(schema)))
