"""Working with the file system safely, whatever a file holds."""
