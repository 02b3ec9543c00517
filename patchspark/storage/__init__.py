"""Files and folders, on local disk or HDFS."""
