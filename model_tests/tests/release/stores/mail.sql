SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA released;
CREATE TABLE released.boxes (
    scope bytea NOT NULL,
    handle bytea NOT NULL,
    last_seq bigint NOT NULL,
    owner bytea,
    expires_at bigint,
    leased_through bigint
);
CREATE TABLE released.mailbox_format (
    format integer
);
CREATE TABLE released.messages (
    scope bytea NOT NULL,
    handle bytea NOT NULL,
    seq bigint NOT NULL,
    sent_at double precision,
    body text NOT NULL
);
CREATE TABLE released.tombstones (
    scope bytea NOT NULL,
    handle bytea NOT NULL
);
INSERT INTO released.boxes VALUES ('\x73', '\x6c6561736564', 3, '\x41', 1000, 3);
INSERT INTO released.boxes VALUES ('\x6f6c64', '\x726561706564', 1, NULL, NULL, NULL);
INSERT INTO released.boxes VALUES ('\x73', '\xff0184fa9ce314e3d79dfecc814264a454a4e5df48a84d86152079dba576c5f16a', 1, NULL, NULL, NULL);
INSERT INTO released.mailbox_format VALUES (1);
INSERT INTO released.messages VALUES ('\x73', '\x6c6561736564', 2, 2.5, '{"content": "\u00e9\u0000\ud83d", "sentAt": 2.5, "peerMeta": {"kind": "delivery_notice", "notice": {"state": "held", "refSeq": 1}, "urgent": true}, "from": "", "hopChain": ["a"]}');
INSERT INTO released.messages VALUES ('\x73', '\x6c6561736564', 3, NULL, '{"content": "ageless", "sentAt": Infinity}');
INSERT INTO released.messages VALUES ('\x73', '\xff0184fa9ce314e3d79dfecc814264a454a4e5df48a84d86152079dba576c5f16a', 1, 0, '{"content": "m", "sentAt": 0}');
INSERT INTO released.tombstones VALUES ('\x73', '\x676f6e65');
ALTER TABLE ONLY released.boxes
    ADD CONSTRAINT boxes_pkey PRIMARY KEY (scope, handle);
ALTER TABLE ONLY released.messages
    ADD CONSTRAINT messages_pkey PRIMARY KEY (scope, handle, seq);
ALTER TABLE ONLY released.tombstones
    ADD CONSTRAINT tombstones_pkey PRIMARY KEY (scope, handle);
