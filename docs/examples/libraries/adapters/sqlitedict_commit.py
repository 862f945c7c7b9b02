from sqlitedict import SqliteDict

durable = thread_safe = True
unsupported = ["set_and_roll_back"]


class Store:
    def __init__(self, dir: str) -> None:
        self.db = SqliteDict(f"{dir}/store.db", outer_stack=False)

    def get(self, key: str) -> object:
        return self.db.get(key)

    def delete(self, key: str) -> None:
        try:
            del self.db[key]
        except KeyError:
            pass
        finally:
            self.db.commit()

    def set(self, key: str, value: str) -> None:
        self.db[key] = value
        self.db.commit()

    def close(self) -> None:
        self.db.close()


create_store = Store
