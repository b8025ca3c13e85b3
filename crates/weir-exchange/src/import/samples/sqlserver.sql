SET ANSI_NULLS ON
GO
CREATE TABLE [dbo].[Shifts](
	[Id] [int] IDENTITY(1,1) NOT NULL,
	[Crew] [nvarchar](20) NULL,
	[Log] [nvarchar](max) NULL,
	[Heads] [tinyint] NOT NULL,
	[Night] [bit] NULL,
 CONSTRAINT [PK_Shifts] PRIMARY KEY CLUSTERED ([Id] ASC) WITH (PAD_INDEX = OFF) ON [PRIMARY]
) ON [PRIMARY] TEXTIMAGE_ON [PRIMARY]
GO
ALTER TABLE [dbo].[Shifts] WITH CHECK ADD CONSTRAINT [CK_Crew] CHECK (([Crew]=N'red' OR [Crew]=N'blue'))
GO
ALTER TABLE [dbo].[Shifts] CHECK CONSTRAINT [CK_Crew]
GO
