"""The cache of rows and downloads, and the record of where cached rows came from."""
