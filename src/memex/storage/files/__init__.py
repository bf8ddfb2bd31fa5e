"""What the database knows of vaults, wikis and the code of projects."""
