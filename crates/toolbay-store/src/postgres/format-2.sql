-- Format 2 changes format 1 as follows. Every later release must open it: change nothing here.

UPDATE toolbay_format SET version = 2;
