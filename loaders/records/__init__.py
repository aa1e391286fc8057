"""The record file (docs/format.md), FFCV's .beton file, and the interfaces of every source.

Start with base.py. A record file is read by reader.py, a folder of them by sharded.py, and a .beton
file by beton_reader.py. The writers here only lay out bytes; `loaders.writing` encodes the samples.
"""
