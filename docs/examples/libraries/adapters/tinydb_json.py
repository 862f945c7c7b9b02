from tinydb import TinyDB, where

durable = True
unsupported = ["set_and_roll_back"]


class Store:
    def __init__(self, dir: str) -> None:
        self.db = TinyDB(f"{dir}/store.json")

    def get(self, key: str) -> object:
        found = self.db.get(where("key") == key)
        return found["value"] if found else None

    def delete(self, key: str) -> None:
        self.db.remove(where("key") == key)

    def set(self, key: str, value: str) -> None:
        self.db.upsert({"key": key, "value": value}, where("key") == key)

    def close(self) -> None:
        self.db.close()


create_store = Store
