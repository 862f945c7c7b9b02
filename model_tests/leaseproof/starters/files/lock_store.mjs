// The lock of lock.py, in memory. Check it with: leaseproof check lock_store.mjs --spec lock.py

class LockStore {
  holder = null;
  until = 0;
  token = 0;

  async acquire(owner, ttl, now) {
    if (this.holder !== null && now < this.until) return null;
    this.holder = owner;
    this.until = now + ttl;
    return ++this.token;
  }

  async release(owner) {
    if (this.holder !== owner) return false;
    this.holder = null;
    return true;
  }
}

export const createLock = () => new LockStore();
