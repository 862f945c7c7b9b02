"""The formats. Each lays out the blocks of `reports.document`, and knows no kind of report."""
